//! Strides, planes, colour, and buffers that are no good.

use image::RgbImage;
use image::codecs::jpeg::JpegEncoder;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};
use rustix::io::Errno;
use v4l::format::Colorspace;

use super::*;
use crate::camera::driver::Mode;
use crate::camera::mode::known_formats;
use crate::{Matrix, Range, monotonic_now};

/// Black, white, white and black in the quarters of 4×4 pixels, in the limited range.
const LUMA: [[u8; 4]; 4] = [[16, 16, 235, 235], [16, 16, 235, 235], [235, 235, 16, 16], [235, 235, 16, 16]];

fn chequers() -> News {
    News::Frame([[0; 3], [255; 3], [255; 3], [0; 3]].concat(), 0)
}

fn padded(rows: impl IntoIterator<Item = impl AsRef<[u8]>>, stride: usize) -> Vec<u8> {
    rows.into_iter().flat_map(|row| [row.as_ref(), &vec![77; stride - row.as_ref().len()]].concat()).collect()
}

fn yuyv(stride: usize) -> Vec<u8> {
    padded(LUMA.map(|row| row.map(|luma| [luma, 128]).concat()), stride)
}

fn first_frame(mode: Mode, planes: Vec<Vec<u8>>) -> News {
    let (mut source, device) = open(Device::fixed(mode));
    device.show(Buffer { planes, ..Buffer::default() });
    news(&mut source, LONG)
}

#[test]
fn padded_rows_are_read_in_one_plane_of_memory_or_several() {
    let (luma, pairs, chroma) = (padded(LUMA, 32), |stride| padded([[128; 4]; 2], stride), padded([[128; 2]; 2], 16));
    for (code, planes) in [
        (b"YUYV", vec![(64, yuyv(64))]),
        (b"NV12", vec![(32, [luma.clone(), pairs(32)].concat())]),
        (b"YU12", vec![(32, [luma.clone(), chroma.clone(), chroma.clone()].concat())]),
        (b"NM12", vec![(32, luma.clone()), (48, pairs(48))]),
        (b"YM12", vec![(32, luma), (16, chroma), (2, vec![128; 4])]),
    ] {
        let (formats, planes): (Vec<_>, _) = planes.into_iter().map(|(stride, it)| ((stride, it.len()), it)).unzip();
        assert_eq!(first_frame(mode(code, "4x4", &formats), planes), chequers(), "{code:?}");
    }
}

#[test]
fn a_stride_of_zero_or_one_that_cannot_be_gives_way_to_the_buffers_size() {
    // What the driver states, and the stride that its frames have.
    for (stride, size, real) in
        [(0, 32, 8), (0, 0, 8), (0, 4096, 8), (0, 128, 32), (4, 32, 8), (64, 32, 8), (4, 64, 16), (999, 128, 32)]
    {
        assert_eq!(
            first_frame(mode(b"YUYV", "4x4", &[(stride, size)]), vec![yuyv(real)]),
            chequers(),
            "{stride} {size}"
        );
    }
}

#[test]
fn a_contradiction_that_the_size_does_not_settle_is_refused() {
    let refused = |planes| refusal(Device::fixed(mode(b"YUYV", "4x4", planes)), Options::default());
    assert_says(refused(&[(4, 50)]), &["takes 8 bytes, and the stride is 4"]);
    assert_says(refused(&[(64, 50)]), &["takes 200 bytes, and the buffer has 50"]);
    assert_says(refused(&[(0, 20)]), &["takes 32 bytes, and the buffer has 20"]);
    assert_says(refused(&[(8, 32), (8, 32)]), &["YUYV in 2 planes"]);
}

#[test]
fn colour_is_the_users_or_the_drivers_or_follows_from_the_colour_space() {
    let red = |space: Colorspace, ycbcr_enc, quantization, options, [y, u, v]: [u8; 3]| {
        let mode = Mode { colorspace: space as u32, ycbcr_enc, quantization, ..mode(b"YUYV", "2x2", &[(4, 8)]) };
        let (mut source, device) = open_with(Device::fixed(mode), options, TARGET).unwrap();
        device.show([y, u, y, v].repeat(2));
        let News::Frame(rgb, _) = news(&mut source, LONG) else { panic!("no frame") };
        assert!(rgb[0] > 253 && rgb[1] < 2 && rgb[2] < 2, "{space:?}: {rgb:?}");
    };
    // Pure red, as each standard codes it.
    let (bt601, bt709, bt2020, full, none) =
        ([81, 90, 240], [63, 102, 240], [74, 97, 240], [76, 85, 255], Options::default());
    red(Colorspace::SRGB, 0, 0, none, bt601);
    red(Colorspace::Rec709, 0, 0, none, bt709);
    red(Colorspace::SRGB, 2, 0, none, bt709);
    red(Colorspace::Rec2020, 0, 0, none, bt2020);
    red(Colorspace::JPEG, 0, 0, none, full);
    red(Colorspace::Rec709, 1, 1, none, full);
    red(Colorspace::JPEG, 0, 0, Options { matrix: Some(Matrix::Bt709), range: Some(Range::Limited), ..none }, bt709);
}

#[test]
fn a_region_is_all_that_the_network_sees() {
    for (region, level) in [("2x2+2+0", 255), ("50%x50%+50%+50%", 0)] {
        let options = Options { region: region.parse().ok(), size: Some(size("4x4")), ..Options::default() };
        let (mut source, device) = open_with(Device::fixed(mode(b"YUYV", "4x4", &[(8, 32)])), options, TARGET).unwrap();
        device.show(yuyv(8));
        assert_eq!(news(&mut source, LONG), grey_frame(level, 0));
    }
}

#[test]
fn a_buffer_that_is_empty_short_or_flagged_is_spoilt_and_the_next_is_not() {
    let (mut source, device) = open(grey());
    let flagged = Buffer { flagged: true, ..vec![1; 4].into() };
    for (buffer, cause) in [(vec![].into(), "empty"), (vec![1; 3].into(), "buffer has 3"), (flagged, "flagged")] {
        device.show(buffer);
        assert_says(news(&mut source, LONG), &["Spoilt", "video0", cause]);
        assert_eq!(device.lock().lent, 0);
        device.show(vec![9; 4]);
        assert_eq!(news(&mut source, LONG), grey_frame(9, 0));
    }
}

#[test]
fn a_short_second_plane_is_spoilt() {
    let planes = vec![LUMA.concat(), vec![128; 7]];
    assert_says(first_frame(mode(b"NM12", "4x4", &[(4, 16), (4, 8)]), planes), &["Spoilt", "buffer has 7"]);
}

#[test]
fn the_newest_sound_frame_wins_and_the_rest_are_counted() {
    let (mut source, device) = open(grey());
    device.show(vec![1; 4]);
    device.show(vec![2; 4]);
    assert_eq!(news(&mut source, LONG), grey_frame(2, 1));
    device.show(Buffer { after_gap: 5, ..vec![3; 4].into() });
    device.show(vec![4; 1]);
    assert_eq!(news(&mut source, LONG), grey_frame(3, 6));
    assert_eq!((news(&mut source, SHORT), device.lock().lent), (News::TimedOut, 0));
}

#[test]
fn frames_that_filled_every_buffer_are_of_unknown_age_and_dropped() {
    let (mut source, device) = open(grey());
    (0..3).for_each(|level| device.show(vec![level; 4]));
    assert_eq!(news(&mut source, SHORT), News::TimedOut);
    device.show(vec![9; 4]);
    assert_eq!(news(&mut source, LONG), grey_frame(9, 3));
}

#[test]
fn a_frame_has_the_drivers_time_unless_that_is_missing_or_in_the_future() {
    let (mut source, device) = open(grey());
    let (before, old) = (monotonic_now(), Duration::from_millis(5));
    let mut captured = |stamp| {
        device.show(Buffer { stamp, ..vec![1; 4].into() });
        let Ok(Next::Frame(capture)) = source.next(LONG) else { panic!("no frame") };
        capture.captured
    };
    assert_eq!(captured(Some(old)), old);
    for time in [captured(None), captured(Some(Duration::MAX))] {
        assert!((before..=monotonic_now()).contains(&time));
    }
}

#[test]
fn a_rate_that_the_driver_does_not_state_is_measured_through_stalls_and_lost_frames() {
    let (mut source, device) = open(grey());
    let mut stamp = Duration::ZERO;
    for frame in 0..16 {
        assert_eq!(source.period(), None);
        let after_gap = u32::from(frame % 3 == 2);
        stamp += Duration::from_millis(if frame == 1 { 1500 } else { 20 }) * (1 + after_gap);
        device.show(Buffer { stamp: Some(stamp), after_gap, ..vec![1; 4].into() });
        assert_eq!(news(&mut source, LONG), grey_frame(1, after_gap.into()));
    }
    assert_eq!(source.period(), Some(Duration::from_millis(20)));
}

#[test]
fn a_driver_that_announces_buffers_it_does_not_have_times_out() {
    let (mut source, device) = open(grey());
    device.lock().failing.insert("take", Errno::AGAIN);
    assert_eq!(news(&mut source, SHORT), News::TimedOut);
}

#[test]
fn one_corrupt_jpeg_among_good_ones_costs_only_itself() {
    let jpeg = |side| {
        let mut file = Vec::new();
        RgbImage::from_pixel(side, side, [90; 3].into()).write_with_encoder(JpegEncoder::new(&mut file)).unwrap();
        file
    };
    let (mut source, device) = open(Device::fixed(mode(b"MJPG", "64x64", &[(0, 9000)])));
    let good = jpeg(64);
    for (bad, cause) in
        [(good[..good.len() - 9].to_vec(), "cut short"), (vec![0; 99], "cut short"), (jpeg(32), "32x32")]
    {
        device.show(bad);
        assert_says(news(&mut source, LONG), &["Spoilt", cause]);
        device.show([&good[..], &[0; 500], &good[..50]].concat());
        assert_eq!(news(&mut source, LONG), grey_frame(90, 0));
    }
}

fn lengths() -> impl Strategy<Value = usize> {
    prop_oneof![3 => Just(0), 6 => 0..64usize, 6 => 0..2000usize, 1 => select(&[4096, 1 << 31, u32::MAX as usize][..])]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// `PROPTEST_CASES` makes a long fuzzing run of it.
    #[test]
    fn whatever_a_driver_answers_nothing_outside_its_buffers_is_shown(
        code in select(known_formats().map(|(code, _)| code).collect::<Vec<_>>()),
        sides in [prop_oneof![8 => 0..12usize, 1 => lengths()], prop_oneof![8 => 0..12usize, 1 => lengths()]],
        planes in prop::collection::vec((lengths(), lengths()), 0..4),
        used in [0..2000usize, 0..2000, 0..2000],
        (field, colorspace, ycbcr_enc, quantization) in (0..11u32, 0..14u32, 0..10u32, 0..4u32),
        region in prop::option::of((1..=50u32, 0..=50u32)),
    ) {
        let size = Size { width: sides[0], height: sides[1] };
        let mut device = Device::fixed(Mode { code, size, field, planes, colorspace, ycbcr_enc, quantization });
        device.failing.insert("set_mode", Errno::INVAL);
        let region = region.map(|(side, start)| format!("{side}%x{side}%+{start}%+{start}%").parse().unwrap());
        if let Ok((mut source, device)) = open_with(device, Options { region, ..Options::default() }, TARGET) {
            device.show(Buffer { planes: used.map(|length| vec![128; length]).into(), ..Buffer::default() });
            match news(&mut source, LONG) {
                News::Frame(rgb, _) => prop_assert!(rgb.iter().all(|level| (128..=130).contains(level)), "{rgb:?}"),
                other => prop_assert!(matches!(other, News::Spoilt(_))),
            }
        }
    }
}
