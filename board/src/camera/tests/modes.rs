//! The choice of a mode, and drivers that have other ideas.

use std::fmt::Debug;
use std::str::FromStr;

use rustix::io::Errno;

use super::*;
use crate::Choices;
use crate::camera::survey::survey;

/// A USB 2 webcam, whose large uncompressed modes are slow.
fn webcam() -> Device {
    let modes = vec![
        (b"GREY", "160x120", 30),
        (b"YUYV", "1280x720", 10),
        (b"YUYV", "640x480", 30),
        (b"YUYV", "320x240", 30),
        (b"YUYV", "160x120", 30),
        (b"MJPG", "1920x1080", 30),
        (b"MJPG", "1280x720", 60),
        (b"MJPG", "160x120", 30),
        (b"H264", "1920x1080", 30),
    ];
    Device { modes, ..Device::fixed(mode(b"MJPG", "1920x1080", &[(0, 0)])) }
}

/// The end of a media pipeline, which lists no sizes.
fn pipeline(code: &[u8; 4], size: &str) -> Device {
    Device { unlisted: vec![b"GREY", b"RGB3", b"NV12", b"BA81"], ..Device::fixed(mode(code, size, &[(0, 0)])) }
}

fn target(side: usize) -> Target {
    Target { size: Size { width: side, height: side }, fit: Fit::Crop }
}

/// `settings` is what a configuration would say.
fn options(settings: &[(&'static str, &'static str)]) -> Options {
    fn get<T: FromStr<Err: Debug>>(settings: &[(&str, &str)], key: &str) -> Option<T> {
        settings.iter().find(|(name, _)| *name == key).map(|(_, value)| value.parse().unwrap())
    }
    let (size, format) = (get(settings, "size"), get(settings, "format"));
    Options { size, format, fps: get(settings, "fps"), region: get(settings, "region"), ..Options::default() }
}

fn current(device: &Plugged) -> String {
    let device = device.lock();
    let rate = device.rate.map_or("-".into(), |rate| rate.to_string());
    format!("{} {} {rate}", String::from_utf8_lossy(&device.mode.code), device.mode.size)
}

fn chosen(device: Device, side: usize, settings: &[(&'static str, &'static str)]) -> String {
    current(&open_with(device, options(settings), target(side)).unwrap().1)
}

#[test]
fn the_cheapest_mode_in_colour_that_serves_the_network_at_full_rate_is_chosen() {
    assert_eq!(chosen(webcam(), 32, &[]), "YUYV 160x120 30");
    assert_eq!(chosen(webcam(), 224, &[]), "YUYV 320x240 30");
    assert_eq!(chosen(webcam(), 224, &[("region", "50%x50%+0+0")]), "YUYV 640x480 30");
    assert_eq!(chosen(webcam(), 600, &[]), "MJPG 1280x720 30");
    assert_eq!(chosen(webcam(), 600, &[("fps", "10")]), "YUYV 1280x720 10");
    assert_eq!(chosen(webcam(), 32, &[("fps", "60")]), "MJPG 1280x720 60");
    assert_eq!(chosen(webcam(), 2000, &[]), "MJPG 1920x1080 30");
}

#[test]
fn what_is_configured_comes_first() {
    assert_eq!(chosen(webcam(), 32, &[("format", "mjpeg")]), "MJPG 160x120 30");
    assert_eq!(chosen(webcam(), 32, &[("format", "grey")]), "GREY 160x120 30");
    assert_eq!(chosen(webcam(), 32, &[("size", "1920x1080")]), "MJPG 1920x1080 30");
    assert_eq!(chosen(webcam(), 224, &[("size", "160x120"), ("format", "yuyv"), ("fps", "5")]), "YUYV 160x120 5");
}

#[test]
fn a_driver_that_lists_no_sizes_keeps_a_mode_that_serves() {
    assert_eq!(chosen(pipeline(b"RGB3", "1920x1080"), 32, &[]), "RGB3 1920x1080 -");
    assert_eq!(chosen(pipeline(b"BA81", "1920x1080"), 32, &[]), "NV12 1920x1080 -");
    assert_eq!(chosen(pipeline(b"NV12", "160x120"), 600, &[]), "NV12 1280x720 -");
}

#[test]
fn another_format_or_size_than_was_asked_is_used() {
    let device = Device { answer: |_| mode(b"BGR3", "2x1", &[(6, 6)]), ..webcam() };
    let (mut source, device) = open_with(device, options(&[("size", "640x480"), ("format", "yuyv")]), TARGET).unwrap();
    device.show(vec![1, 2, 3, 4, 5, 6]);
    assert_eq!(news(&mut source, LONG), News::Frame([3, 2, 1, 6, 5, 4].repeat(2), 0));
}

#[test]
fn an_answer_that_is_no_use_moves_on_to_the_next_mode() {
    let answer = |asked: crate::camera::driver::Mode| match asked.size.width {
        160 => mode(b"H264", "160x120", &[(0, 0)]),
        _ => asked,
    };
    assert_eq!(chosen(Device { answer, ..webcam() }, 32, &[]), "YUYV 320x240 30");
}

#[test]
fn a_driver_that_refuses_every_change_is_used_as_it_is() {
    let failing = [("set_mode", Errno::INVAL), ("set_rate", Errno::NOTTY)].into();
    assert_eq!(chosen(Device { failing, ..webcam() }, 32, &[]), "MJPG 1920x1080 -");
}

#[test]
fn what_cannot_be_had_is_refused_with_what_can() {
    assert_says(refusal(webcam(), options(&[("format", "nv12")])), &["not give nv12, only grey, yuyv, mjpeg, H264"]);
    assert_says(refusal(Device::fixed(mode(b"BA81", "8x8", &[(8, 64)])), options(&[])), &["only BA81"]);
    assert_says(refusal(webcam(), options(&[("region", "9x9+0+0")])), &["needs a size"]);
    assert_says(refusal(webcam(), options(&[("region", "9x9+155+0"), ("size", "160x120")])), &["does not lie within"]);
    let stubborn = Device { answer: |_| mode(b"YUYV", "320x240", &[(0, 0)]), ..webcam() };
    let region = options(&[("region", "9x9+0+0"), ("size", "640x480")]);
    assert_says(refusal(stubborn, region), &["meant for 640x480, and the camera gives 320x240"]);
}

#[test]
fn a_network_of_another_size_gets_another_mode() {
    let (mut source, device) = open_with(webcam(), Options::default(), target(32)).unwrap();
    source.retarget(target(224));
    device.show(vec![128; 320 * 240 * 2]);
    assert!(matches!(news(&mut source, LONG), News::Frame(..)));
    assert_eq!(current(&device), "YUYV 320x240 30");
}

#[test]
fn the_survey_lists_nodes_by_number_with_their_links_and_changes_nothing() {
    let board = Board::new();
    let device = board.plug("video10", webcam());
    board.plug("video2", Device { failing: [("open", Errno::ACCESS)].into(), ..grey() });
    board.link("v4l/by-id/eye", "video10");
    let nodes = survey(&board.path(""), |path| board.driver(path));
    assert_eq!(
        nodes.iter().map(|node| node.path.clone()).collect::<Vec<_>>(),
        ["video2", "video10"].map(|it| board.path(it))
    );
    assert_says(nodes[0].camera.as_ref().err().unwrap().to_string(), &["group `video`"]);
    assert_eq!((&nodes[0].links, &nodes[1].links), (&vec![], &vec![board.path("v4l/by-id/eye")]));
    let offers = &nodes[1].camera.as_ref().unwrap().offers;
    assert_eq!((offers.len(), offers[8].encoding), (9, None));
    assert_eq!(offers[1].sizes, Choices::Listed(vec![size("1280x720")]));
    assert_eq!(offers[1].rates, Choices::Listed(vec!["10/1".parse().unwrap()]));
    assert_eq!(current(&device), "MJPG 1920x1080 -");
}
