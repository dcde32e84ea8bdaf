//! Picking JPEG frames out of bytes, without the padding that cameras put before markers and after the end.

use crate::error::Problem;

/// Several times the largest frame of a camera.
const MAX_BYTES: usize = 64 << 20;

const MARK: u8 = 0xff;
const START_OF_IMAGE: u8 = 0xd8;
const END_OF_IMAGE: u8 = 0xd9;
const START_OF_SCAN: u8 = 0xda;

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    BetweenFrames,
    BetweenSegments,
    /// Before a segment's length, with its first byte once that has come.
    Length(Option<u8>),
    /// With so many bytes to come.
    Segment(usize),
    Scan,
}

/// Bytes may come in pieces of any length.
#[derive(Default)]
pub(crate) struct Splitter {
    frame: Vec<u8>,
    place: Place,
    after_mark: bool,
    /// That of the current segment.
    marker: u8,
}

impl Splitter {
    pub fn frame(&self) -> &[u8] {
        &self.frame
    }

    pub fn is_in_frame(&self) -> bool {
        self.place != Place::BetweenFrames
    }

    pub fn reset(&mut self) {
        (self.place, self.after_mark) = (Place::BetweenFrames, false);
    }

    /// Takes `bytes` up to the end of a frame, and says whether that frame is whole. `None` if they ran out first.
    pub fn feed(&mut self, bytes: &mut &[u8]) -> Option<Result<(), Problem>> {
        while let Some(&byte) = bytes.first() {
            let (mut taken, mut outcome) = (1, None);
            match self.place {
                _ if self.is_in_frame() && self.frame.len() > MAX_BYTES => {
                    self.reset();
                    return Some(Err(Problem::Spoilt(format!("it is over {} MiB", MAX_BYTES >> 20))));
                }
                Place::Length(None) => self.place = Place::Length(Some(byte)),
                Place::Length(Some(high)) => {
                    self.frame.extend([high, byte]);
                    self.place = Place::Segment(usize::from(u16::from_be_bytes([high, byte])).saturating_sub(2));
                }
                Place::Segment(left) => {
                    taken = left.min(bytes.len());
                    self.frame.extend(&bytes[..taken]);
                    self.place = match (left - taken, self.marker) {
                        (0, START_OF_SCAN) => Place::Scan,
                        (0, _) => Place::BetweenSegments,
                        (left, _) => Place::Segment(left),
                    };
                }
                _ if byte == MARK => self.after_mark = true,
                _ if self.after_mark => outcome = self.take_marker(byte),
                place => {
                    taken = memchr::memchr(MARK, bytes).unwrap_or(bytes.len());
                    if place == Place::Scan {
                        self.frame.extend(&bytes[..taken]);
                    }
                }
            }
            *bytes = &bytes[taken..];
            if outcome.is_some() {
                return outcome;
            }
        }
        None
    }

    fn take_marker(&mut self, marker: u8) -> Option<Result<(), Problem>> {
        self.after_mark = false;
        let (place, outcome) = match (self.place, marker) {
            (_, START_OF_IMAGE) => {
                self.frame.clear();
                (Place::BetweenSegments, self.is_in_frame().then(|| Err(cut_short())))
            }
            (Place::BetweenFrames, _) | (Place::BetweenSegments, 0) => return None,
            (_, END_OF_IMAGE) => (Place::BetweenFrames, Some(Ok(()))),
            // A stuffed zero and the restart markers belong to the scan.
            (place, 0 | 0xd0..=0xd7) => (place, None),
            _ => (Place::Length(None), None),
        };
        self.frame.extend([MARK, marker]);
        (self.place, self.marker) = (place, marker);
        outcome
    }
}

pub(super) fn cut_short() -> Problem {
    Problem::Spoilt("its JPEG is cut short".into())
}
