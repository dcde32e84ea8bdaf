//! What real cameras do, played by a fake driver. No test needs anything to happen in time.

mod fake;
mod frames;
mod modes;
mod presence;

use std::time::Duration;

use fake::*;

use crate::source::Absent;
use crate::{Error, Fit, Next, Options, Resizer, Size, Source, Target};

const TARGET: Target = Target { size: Size { width: 2, height: 2 }, fit: Fit::Stretch };
const LONG: Duration = Duration::from_secs(60);
const SHORT: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
enum News {
    /// The network's input, and the frames dropped before it.
    Frame(Vec<u8>, u64),
    TimedOut,
    Spoilt(String),
    Lost(String),
}

fn news(source: &mut Source, timeout: Duration) -> News {
    match source.next(timeout).unwrap() {
        Next::Frame(capture) => {
            let mut rgb = vec![0; 3 * TARGET.size.pixels()];
            Resizer::new(TARGET.size, TARGET.fit).resize(capture.frame, &mut rgb);
            News::Frame(rgb, capture.dropped)
        }
        Next::TimedOut => News::TimedOut,
        Next::Spoilt(error) => News::Spoilt(error.to_string()),
        Next::Lost(error) => News::Lost(error.to_string()),
        Next::Picture(_) | Next::Ended => panic!("a camera never ends"),
    }
}

/// A 2×2 grey camera.
fn grey() -> Device {
    Device::fixed(mode(b"GREY", "2x2", &[(2, 4)]))
}

fn grey_frame(level: u8, dropped: u64) -> News {
    News::Frame(vec![level; 12], dropped)
}

fn open_with(device: Device, options: Options, target: Target) -> Result<(Source, Plugged), Error> {
    let board = Board::new();
    let plugged = board.plug("video0", device);
    Ok((board.open("video0", options, target, Absent::Fails)?, plugged))
}

fn open(device: Device) -> (Source, Plugged) {
    open_with(device, Options::default(), TARGET).unwrap()
}

#[track_caller]
fn assert_says(text: impl std::fmt::Debug, words: &[&str]) {
    let text = format!("{text:?}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
}

fn refusal(device: Device, options: Options) -> String {
    open_with(device, options, TARGET).err().expect("a refusal").to_string()
}
