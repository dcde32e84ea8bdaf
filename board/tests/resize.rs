//! The resizer against a reference in floating point, which shares no table with it.

use std::time::Duration;

use forewarn_board::{
    Colour, Fit, Format, Frame, Layout, Matrix, Next, Options, Range, Rate, Recording, Resizer, Size, Source, Target,
    is_blank,
};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

/// One channel of a frame, at its own resolution.
#[derive(Clone)]
struct Samples {
    rows: Vec<Vec<u8>>,
    /// Pixels for each sample, across and down.
    coarseness: (usize, usize),
}

#[derive(Clone)]
struct Scene {
    format: Format,
    size: Size,
    channels: [Samples; 3],
}

fn noise(seed: u64) -> impl FnMut() -> u8 {
    let mut state = seed;
    move || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    }
}

fn is_yuv(format: Format) -> bool {
    !matches!(format, Format::Rgb | Format::Bgr | Format::Rgba | Format::Bgra | Format::Grey | Format::Gbr)
}

impl Scene {
    fn new(format: Format, size: Size, mut sample: impl FnMut(usize) -> u8) -> Self {
        use Format::*;
        let chroma = match format {
            Nv12 | Nv21 | Yuv420 | Yvu420 => (2, 2),
            Yuyv | Uyvy | Yvyu | Vyuy | Nv16 | Nv61 | Yuv422 => (2, 1),
            Yuv411 => (4, 1),
            _ => (1, 1),
        };
        let mut channels = [0, 1, 2].map(|channel| {
            let (across, down) = if channel == 0 { (1, 1) } else { chroma };
            let row = |_| (0..size.width.div_ceil(across)).map(|_| sample(channel)).collect();
            Samples { rows: (0..size.height.div_ceil(down)).map(row).collect(), coarseness: (across, down) }
        });
        if format == Grey {
            channels = [0; 3].map(|_| channels[0].clone());
        }
        Self { format, size, channels }
    }

    /// Each plane is spelt as the bytes that repeat along its rows.
    fn planes(&self) -> Vec<Vec<Vec<u8>>> {
        let name = self.format.to_string();
        let spelling = match self.format {
            Format::Nv12 | Format::Nv16 => "y uv",
            Format::Nv21 | Format::Nv61 => "y vu",
            Format::Yuv420 | Format::Yuv411 | Format::Yuv422 | Format::Yuv444 => "y u v",
            Format::Yvu420 => "y v u",
            Format::Yuva444 => "y u v a",
            Format::Grey => "y",
            Format::Gbr => "g b r",
            _ => &name,
        };
        let plane = |cell: &str| {
            let channel = |letter| ["yra", "ug", "vb"].iter().position(|names| names.contains(letter)).unwrap();
            let coarsest = &self.channels[cell.chars().map(channel).max().unwrap()].rows;
            let row = |y: usize| {
                let mut samples = self.channels.each_ref().map(|it| it.rows.get(y).into_iter().flatten().copied());
                let letters = cell.chars().cycle().take(cell.len() * coarsest[0].len());
                letters
                    .map(|letter| if letter == 'a' { 77 } else { samples[channel(letter)].next().unwrap_or(77) })
                    .collect()
            };
            (0..coarsest.len()).map(row).collect()
        };
        spelling.split(' ').map(plane).collect()
    }

    fn pack(&self, padded: bool) -> (Layout, Vec<u8>) {
        let mut planes = self.planes();
        let mut layout = Layout::new(self.format, self.size).unwrap();
        if padded {
            let stride = (planes[0][0].len() + 1).next_multiple_of(32);
            let narrowing = if planes.len() == 3 { self.channels[1].coarseness.0 } else { 1 };
            for (index, rows) in planes.iter_mut().enumerate() {
                rows.iter_mut().for_each(|row| row.resize(if index == 0 { stride } else { stride / narrowing }, 200));
            }
            layout = layout.with_stride(stride).unwrap();
        }
        (layout, planes.concat().concat())
    }

    fn resized(&self, output: Size, fit: Fit) -> (Vec<u8>, forewarn_board::Fingerprint) {
        let (layout, bytes) = self.pack(false);
        let mut rgb = vec![0; output.pixels() * 3];
        let fingerprint = Resizer::new(output, fit).resize(Frame::new(layout, &bytes).unwrap(), &mut rgb);
        (rgb, fingerprint)
    }

    fn reference(&self, output: Size, fit: Fit, colour: Colour) -> Vec<f64> {
        let (width, height) = (self.size.width as f64, self.size.height as f64);
        let (across, down) = (output.width as f64, output.height as f64);
        let largest =
            ((height * across / down).round().clamp(1.0, width), (width * down / across).round().clamp(1.0, height));
        let part = |side: f64, share: f32| (side * f64::from(share)).round().max(1.0);
        let (kept_width, kept_height) = match fit {
            _ if self.size == output => (width, height),
            Fit::Stretch => (width, height),
            Fit::Crop => largest,
            Fit::Centre(share) => (part(largest.0, share), part(largest.1, share)),
        };
        let shares = |index: usize, outputs: f64, kept: f64, whole: f64, coarseness: usize, samples: usize| {
            let pitch = kept / outputs / coarseness as f64;
            let centre = ((whole - kept) / 2.0).floor() / coarseness as f64 + (index as f64 + 0.5) * pitch;
            let span = pitch.max(1.0);
            let left = (centre - span / 2.0).min(samples as f64 - span).max(0.0);
            let share = move |i: usize| ((left + span).min(i as f64 + 1.0) - left.max(i as f64)) / span;
            (0..samples).map(|i| (i, share(i))).filter(|&(_, share)| share > 0.0).collect::<Vec<_>>()
        };
        let pixel = |index: usize| {
            let means = self.channels.each_ref().map(|Samples { rows, coarseness }| {
                let xs = shares(index % output.width, across, kept_width, width, coarseness.0, rows[0].len());
                let ys = shares(index / output.width, down, kept_height, height, coarseness.1, rows.len());
                ys.iter().flat_map(|&(y, a)| xs.iter().map(move |&(x, b)| a * b * f64::from(rows[y][x]))).sum()
            });
            to_rgb(means, is_yuv(self.format), colour)
        };
        (0..output.pixels()).flat_map(pixel).collect()
    }
}

fn to_rgb(channels: [f64; 3], yuv: bool, colour: Colour) -> [f64; 3] {
    let limited = colour.range == Range::Limited;
    let level = |value: f64| if limited { (value - 16.0) * 255.0 / 219.0 } else { value };
    let difference = |value: f64| (value - 128.0) * if limited { 255.0 / 224.0 } else { 1.0 };
    let [rv, gu, gv, bu] = match colour.matrix {
        Matrix::Bt601 => [1.402, 0.344136, 0.714136, 1.772],
        Matrix::Bt709 => [1.5748, 0.187324, 0.468124, 1.8556],
        Matrix::Bt2020 => [1.4746, 0.164553, 0.571353, 1.8814],
    };
    let (y, u, v) = (level(channels[0]), difference(channels[1]), difference(channels[2]));
    let rgb = if yuv { [y + rv * v, y - gu * u - gv * v, y + bu * u] } else { channels.map(level) };
    rgb.map(|value| value.clamp(0.0, 255.0))
}

fn size(width: usize, height: usize) -> Size {
    Size { width, height }
}

fn sizes(most: usize) -> impl Strategy<Value = Size> {
    (1..=most, 1..=most).prop_map(|(width, height)| size(width, height))
}

fn formats() -> impl Strategy<Value = Format> {
    select(Format::all().collect::<Vec<_>>())
}

const FITS: [Fit; 3] = [Fit::Crop, Fit::Stretch, Fit::Centre(0.875)];

fn fits() -> impl Strategy<Value = Fit> {
    select(&FITS[..])
}

fn colours() -> impl Strategy<Value = Colour> {
    (select(&[Matrix::Bt601, Matrix::Bt709, Matrix::Bt2020][..]), select(&[Range::Limited, Range::Full][..]))
        .prop_map(|(matrix, range)| Colour { matrix, range })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// Row weights have 7 bits, so on noise a channel can be a level out, which the colour matrix can treble.
    #[test]
    fn agrees_with_the_reference(
        format in formats(), from in sizes(90), to in sizes(24), fit in fits(), colour in colours(),
        padded: bool, seed: u64,
    ) {
        let mut noise = noise(seed);
        let scene = Scene::new(format, from, |_| noise());
        let (layout, bytes) = scene.pack(padded);
        prop_assert!(padded || layout.bytes() == bytes.len());
        let mut rgb = vec![0; to.pixels() * 3];
        Resizer::new(to, fit).resize(Frame::new(layout.with_colour(colour), &bytes).unwrap(), &mut rgb);
        let errors: Vec<f64> = scene.reference(to, fit, colour).iter().zip(rgb).map(|(a, b)| (a - f64::from(b)).abs()).collect();
        let (worst, mean) = (errors.iter().copied().fold(0.0, f64::max), errors.iter().sum::<f64>() / errors.len() as f64);
        prop_assert!(worst < if is_yuv(format) { 3.5 } else { 1.7 }, "{worst}");
        prop_assert!(mean < 0.55, "{mean}");
    }

    #[test]
    fn a_picture_of_the_right_size_is_unchanged(size in sizes(40), fit in fits(), seed: u64) {
        let mut noise = noise(seed);
        let scene = Scene::new(Format::Rgb, size, |_| noise());
        prop_assert_eq!(scene.resized(size, fit).0, scene.pack(false).1);
    }

    /// Tall, thin frames drive the 16-bit sums to their limit.
    #[test]
    fn a_flat_colour_keeps_its_value_and_is_blank(
        format in formats(), width in 1..6usize, height in 1..1200usize, turned: bool, to in sizes(5),
        colour in proptest::array::uniform3(select(&[0u8, 1, 90, 254, 255][..])),
    ) {
        let from = if turned { size(height, width) } else { size(width, height) };
        let scene = Scene::new(format, from, |channel| colour[channel]);
        let (rgb, _) = scene.resized(to, Fit::Stretch);
        let expected = scene.reference(to, Fit::Stretch, scene.pack(false).0.colour());
        prop_assert!(expected.iter().zip(&rgb).all(|(a, &b)| (a - f64::from(b)).abs() < 0.55));
        prop_assert!(is_blank(&rgb, to));
    }

    #[test]
    fn one_level_in_one_sample_changes_the_fingerprint(
        format in formats(), from in sizes(90), to in sizes(24), channel in 0..3usize, x: usize, y: usize, seed: u64,
    ) {
        let mut noise = noise(seed);
        let still = Scene::new(format, from, |_| noise());
        let mut live = still.clone();
        let rows = &mut live.channels[if format == Format::Grey { 0 } else { channel }].rows;
        let (x, y) = (x % rows[0].len(), y % rows.len());
        rows[y][x] ^= 1;
        prop_assert_ne!(still.resized(to, Fit::Stretch).1, live.resized(to, Fit::Stretch).1);
    }
}

#[test]
fn a_resizer_remembers_nothing_of_earlier_frames() {
    let mut noise = noise(2);
    let scenes = [(Format::Yuyv, 64), (Format::Yuyv, 64), (Format::Nv12, 64), (Format::Nv12, 9)]
        .map(|(format, width)| Scene::new(format, size(width, 48), |_| noise()));
    let (mut resizer, mut rgb) = (Resizer::new(size(8, 7), Fit::Crop), vec![0; 8 * 7 * 3]);
    for scene in scenes.iter().chain(&scenes) {
        let (layout, bytes) = scene.pack(false);
        let fingerprint = resizer.resize(Frame::new(layout, &bytes).unwrap(), &mut rgb);
        assert_eq!((rgb.clone(), fingerprint), scene.resized(size(8, 7), Fit::Crop));
    }
}

#[test]
fn a_cameras_frame_shrinks_to_within_rounding() {
    for (format, from) in [(Format::Yuyv, size(1280, 720)), (Format::Nv12, size(640, 480))] {
        let mut noise = noise(3);
        let scene = Scene::new(format, from, |_| noise());
        let (rgb, _) = scene.resized(size(32, 32), Fit::Crop);
        let expected = scene.reference(size(32, 32), Fit::Crop, Colour::default());
        assert!(expected.iter().zip(rgb).all(|(a, b)| (a - f64::from(b)).abs() < 0.55));
    }
}

#[test]
fn blank_allows_for_noise_specks_and_shading_but_not_for_a_faint_object() {
    let mut noise = noise(1);
    let mut rgb: [[u8; 3]; 1024] = std::array::from_fn(|at| [10 + noise() % 9, 235 + (at / 50) as u8, 90]);
    rgb[..32].fill([255, 0, 255]);
    assert!(is_blank(rgb.as_flattened(), size(32, 32)));
    rgb[500..564].iter_mut().for_each(|pixel| pixel[2] = 110);
    assert!(!is_blank(rgb.as_flattened(), size(32, 32)));
}

#[test]
fn a_flat_frame_between_bars_is_blank_and_a_scene_between_them_is_not() {
    let is_blank_with = |bars: (usize, usize), turned: bool, picture: &dyn Fn(usize, usize) -> u8| {
        let level = |index: usize| {
            let (along, across) = if turned { (index / 200, index % 200) } else { (index % 200, index / 200) };
            [if (bars.0..200 - bars.1).contains(&across) { picture(along, across) } else { 2 }; 3]
        };
        let bytes: Vec<u8> = (0..200 * 200).flat_map(level).collect();
        let frame = Frame::new(Layout::new(Format::Rgb, size(200, 200)).unwrap(), &bytes).unwrap();
        let mut rgb = vec![0; 32 * 32 * 3];
        Resizer::new(size(32, 32), Fit::Crop).resize(frame, &mut rgb);
        is_blank(&rgb, size(32, 32))
    };
    for (bar, turned) in (1..70).flat_map(|bar| [(bar, false), (bar, true)]) {
        assert!(is_blank_with((bar, bar), turned, &|_, _| 200), "{bar}");
        assert!(!is_blank_with((bar, bar), turned, &|along, _| 100 + (along / 2) as u8), "{bar}");
    }
    assert!(!is_blank_with((60, 0), false, &|_, _| 200), "a horizon");
    assert!(!is_blank_with((85, 85), true, &|_, _| 200), "a post in the dark");
    assert!(!is_blank_with((50, 50), false, &|along, _| if (50..150).contains(&along) { 200 } else { 2 }), "a box");
}

#[test]
fn a_recording_replays_to_the_same_input_in_every_format() {
    let (mut noise, output) = (noise(4), size(5, 4));
    for (format, padded) in Format::all().flat_map(|format| [(format, false), (format, true)]) {
        let (layout, bytes) = Scene::new(format, size(13, 11), |_| noise()).pack(padded);
        let colour = Colour { matrix: Matrix::Bt709, range: if padded { Range::Full } else { Range::Limited } };
        let layout = layout.with_colour(colour).with_region("9x8+3+1".parse().unwrap()).unwrap();
        let (frame, file) = (Frame::new(layout, &bytes).unwrap(), tempfile::NamedTempFile::new().unwrap());
        Recording::new(file.as_file(), layout, Rate::default()).push(frame, Duration::from_micros(7)).unwrap();

        let input = |frame| {
            let mut rgb = vec![0; 3 * output.pixels()];
            (Resizer::new(output, Fit::Crop).resize(frame, &mut rgb), rgb)
        };
        let mut source =
            Source::open(file.path(), &Options::default(), Target { size: output, fit: Fit::Crop }).unwrap();
        let Ok(Next::Frame(replayed)) = source.next(Duration::MAX) else { panic!("no frame") };
        assert_eq!((input(replayed.frame), replayed.time.as_micros()), (input(frame), 7), "{format}");
    }
}

#[test]
fn regions_parse_as_people_write_them() {
    let window = |text: &str| {
        let layout = Layout::new(Format::Grey, size(640, 480)).unwrap().with_region(text.parse().ok()?).ok()?;
        Some(layout.window().to_string())
    };
    for same in ["320x240+160+0", " 320 X 240 + 160 + 0 ", "50%x50%+25%+0", "50.0%×50%+25%+0%"] {
        assert_eq!(window(same).as_deref(), Some("320x240+160+0"), "{same}");
    }
    for bad in ["", "320x240", "0x9+0+0", "9x9+-1+0", "641x9+0+0", "9x9+4294967295+0", "50%x50%+60%+0", "50%x9+0+0"] {
        assert_eq!(window(bad), None, "{bad}");
    }
}

#[test]
fn names_and_sizes_parse_as_people_write_them() {
    assert!(Format::all().all(|format| format.to_string().to_uppercase().parse() == Ok(format)));
    assert_eq!("yuv420p".parse(), Ok(Format::Yuv420));
    assert_eq!("1280X720".parse(), Ok(size(1280, 720)));
    for bad in ["", "720", "0x5", "-1x5", "40000x2", "30000x30000"] {
        assert!(bad.parse::<Size>().is_err(), "{bad}");
    }
}
