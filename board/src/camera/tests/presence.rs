//! Cameras that are missing, forbidden, stuck, unplugged or renumbered.

use std::thread;

use rustix::io::Errno;
use v4l::capability::Flags;

use super::*;
use crate::clock::RETRY;

fn failing(request: &'static str, errno: Errno) -> Device {
    Device { failing: [(request, errno)].into(), ..grey() }
}

/// A camera that has one frame of this level ready.
fn showing(level: u8) -> Device {
    Device { ready: [vec![level; 4].into()].into(), ..grey() }
}

fn start(board: &Board, name: &str, absent: Absent) -> Source {
    board.open(name, Options::default(), TARGET, absent).unwrap()
}

/// The first news that has these words. A camera on its way back may pass through other states.
#[track_caller]
fn comes_to(source: &mut Source, words: &str) {
    let mut all = (0..5).map(|_| format!("{:?}", news(source, LONG)));
    assert!(all.any(|news| news.contains(words)), "no {words}");
}

#[test]
fn a_node_that_cannot_be_used_says_why() {
    let node = |capabilities| Device { capabilities, ..grey() };
    for (device, words) in [
        (node(Flags::META_CAPTURE | Flags::STREAMING), "metadata; `forewarn cameras`"),
        (node(Flags::VIDEO_M2M | Flags::VIDEO_CAPTURE | Flags::STREAMING), "codec"),
        (node(Flags::VIDEO_OUTPUT | Flags::STREAMING), "captures no video"),
        (failing("open", Errno::ACCESS), "group `video`"),
        (failing("start", Errno::BUSY), "stop the program that is using it"),
        (failing("start", Errno::NOSPC), "bandwidth"),
    ] {
        assert_says(refusal(device, Options::default()), &["video0: ", words]);
    }
}

#[test]
fn a_missing_camera_is_an_error_unless_it_is_awaited() {
    let board = Board::new();
    let error = board.open("video0", Options::default(), TARGET, Absent::Fails).err().unwrap();
    assert_says(error.to_string(), &["video0: No such file"]);

    let mut source = start(&board, "video0", Absent::IsAwaited);
    assert_says(news(&mut source, LONG), &["Lost", "No such file"]);
    assert_eq!(news(&mut source, 3 * RETRY), News::TimedOut, "a cause is said once");
    // udev gives a node its group a moment after it has appeared.
    let device = board.plug("video0", failing("open", Errno::ACCESS));
    assert_says(news(&mut source, LONG), &["Lost", "group `video`"]);
    device.lock().failing = [("start", Errno::BUSY)].into();
    assert_says(news(&mut source, LONG), &["Lost", "busy"]);
    device.lock().failing.clear();
    device.show(vec![7; 4]);
    assert_eq!(news(&mut source, LONG), grey_frame(7, 0));
}

#[test]
fn unplugged_during_a_wait_it_is_lost_until_its_link_leads_to_a_camera_again() {
    let board = Board::new();
    board.plug("video0", grey());
    board.link("v4l/by-id/eye", "video0");
    let mut source = start(&board, "v4l/by-id/eye", Absent::Fails);
    thread::scope(|scope| {
        scope.spawn(|| (thread::sleep(SHORT), board.unplug("video0")));
        assert_says(news(&mut source, LONG), &["Lost", "by-id/eye: the camera has gone"]);
    });
    assert_eq!(news(&mut source, 3 * RETRY), News::TimedOut);
    board.plug("video3", showing(3).at_port("usb-2"));
    board.link("v4l/by-id/eye", "video3");
    assert_eq!(news(&mut source, LONG), grey_frame(3, 0));
}

#[test]
fn a_camera_named_by_number_is_followed_to_another_and_never_swapped_for_its_twin() {
    let board = Board::new();
    board.plug("video0", grey());
    board.plug("video1", grey().at_port("usb-2"));
    let mut source = start(&board, "video0", Absent::Fails);
    board.unplug("video0");
    board.unplug("video1");
    board.plug("video0", showing(2).at_port("usb-2"));
    comes_to(&mut source, "now another camera, Eye at usb-2");
    board.plug("video1", showing(1));
    assert_eq!(news(&mut source, LONG), grey_frame(1, 0));
}

#[test]
fn a_twin_that_came_later_does_not_stand_in_for_it() {
    let board = Board::new();
    board.plug("video0", grey());
    let mut source = start(&board, "video0", Absent::Fails);
    let twin = board.plug("video1", showing(9).at_port("usb-9"));
    board.unplug("video0");
    comes_to(&mut source, "has gone");
    assert_eq!((news(&mut source, 3 * RETRY), twin.lock().starts), (News::TimedOut, 0));
    board.plug("video4", showing(4));
    assert_eq!(news(&mut source, LONG), grey_frame(4, 0));
}

#[test]
fn after_a_failure_of_capture_it_starts_afresh() {
    for request in ["take", "give_back"] {
        let (mut source, device) = open(showing(1));
        assert_eq!(news(&mut source, LONG), grey_frame(1, 0));
        device.lock().failing.insert(request, Errno::IO);
        assert_says(news(&mut source, LONG), &["Lost", "capture failed"]);
        device.lock().failing.clear();
        device.show(vec![2; 4]);
        assert_eq!((news(&mut source, LONG), device.lock().starts), (grey_frame(2, 0), 2));
    }
}

#[test]
fn a_stalled_stream_is_started_afresh() {
    let (mut source, device) = open(showing(1));
    assert_eq!(news(&mut source, LONG), grey_frame(1, 0));
    let restarted = (0..600).any(|_| news(&mut source, 5 * SHORT) == News::TimedOut && device.lock().starts == 2);
    assert!(restarted);
    device.show(vec![2; 4]);
    assert_eq!(news(&mut source, LONG), grey_frame(2, 0));
}

#[test]
fn a_driver_that_hangs_while_it_is_opened_does_not_hang_the_caller() {
    let board = Board::new();
    let device = board.plug("video0", showing(1));
    let hang = device.lock();
    let mut source = start(&board, "video0", Absent::IsAwaited);
    assert_eq!(news(&mut source, SHORT), News::TimedOut);
    drop(hang);
    assert_eq!(news(&mut source, LONG), grey_frame(1, 0));
}
