//! Reading YUV4MPEG2.
//!
//! The `y4m` crate cannot resume a frame after a time-out, tell a cut stream from a whole one or find its place again,
//! and lacks two of the 8-bit layouts.

use std::time::Duration;

use memchr::memmem;

use super::buffer::Buffer;
use super::framing::{Cut, torn};
use crate::clock::Rate;
use crate::colour::{Colour, Matrix};
use crate::error::Problem;
use crate::frame::{Format, Layout, Size};
use crate::options::Options;

pub(crate) const STREAM_MARK: &str = "YUV4MPEG2 ";
pub(crate) const FRAME_MARK: &str = "FRAME";
/// Each layout's name after `C`. `420` may be followed by its siting.
pub(crate) const LAYOUTS: [(&str, Format); 6] = [
    ("420", Format::Yuv420),
    ("411", Format::Yuv411),
    ("422", Format::Yuv422),
    ("444", Format::Yuv444),
    ("444alpha", Format::Yuva444),
    ("mono", Format::Grey),
];
const MAX_LINE: usize = 4096;

pub(super) struct Reader {
    options: Options,
    /// A live stream may start again anywhere, and goes on after damage.
    live: bool,
    pub header: Option<(Layout, Rate)>,
    /// Looking for a place to go on from.
    adrift: bool,
    frames: u64,
}

impl Reader {
    pub fn new(options: Options, live: bool) -> Self {
        Self { options, live, header: None, adrift: false, frames: 0 }
    }

    /// After an error a live stream can be read on.
    pub fn cut(&mut self, buffer: &mut Buffer) -> Result<Cut, Problem> {
        loop {
            if self.adrift && !self.find_mark(buffer) {
                return Ok(Cut::More(buffer.unused().len() + 1));
            }
            let bytes = buffer.unused();
            let Some(end) = memchr::memchr(b'\n', &bytes[..bytes.len().min(MAX_LINE)]) else {
                return if bytes.len() < MAX_LINE { Ok(Cut::More(bytes.len() + 1)) } else { self.lose_place(buffer) };
            };
            let line = &bytes[..=end];
            if let Some(fields) = line.strip_prefix(STREAM_MARK.as_bytes())
                && (self.live || self.header.is_none())
            {
                if let Some(restart) = memmem::find(fields, STREAM_MARK.as_bytes()).filter(|_| self.live) {
                    buffer.consume(STREAM_MARK.len() + restart);
                    continue;
                }
                let header = parse_header(fields, &self.options);
                buffer.consume(end + 1);
                (self.header, self.adrift) = (header.as_ref().ok().copied(), header.is_err());
                return header.map(|_| Cut::Header);
            }
            let (Some((layout, _)), Some(fields)) = (self.header, line.strip_prefix(FRAME_MARK.as_bytes())) else {
                return self.lose_place(buffer);
            };
            let length = line.len() + layout.bytes();
            if bytes.len() < length {
                return Ok(Cut::More(length));
            }
            // With the rest of a mark that begins in its last bytes, if that has come.
            let frame = &bytes[..bytes.len().min(length + STREAM_MARK.len() - 1)];
            if self.live
                && let Some(restart) = memmem::find(frame, STREAM_MARK.as_bytes())
            {
                buffer.consume(restart);
                return Ok(Cut::Spoilt(torn()));
            }
            self.frames += 1;
            return Ok(Cut::Frame { bytes: line.len()..length, time: parse_time(fields) });
        }
    }

    pub fn start_again(&mut self) {
        self.adrift = false;
    }

    fn lose_place(&mut self, buffer: &mut Buffer) -> Result<Cut, Problem> {
        let problem = if self.header.is_some() { Problem::LostSync(self.frames) } else { Problem::UnknownContent };
        self.adrift = true;
        // A new header may have begun in the last bytes of the frame before.
        let rewound = buffer.rewind(STREAM_MARK.len() - 1);
        let header = (0..rewound).find(|&at| buffer.unused()[at..].starts_with(STREAM_MARK.as_bytes()));
        buffer.consume(header.unwrap_or(rewound + 1));
        if self.live && self.header.is_some() { Ok(Cut::Spoilt(problem)) } else { Err(problem) }
    }

    /// Discards what comes before the next header or frame, and says whether there is one.
    fn find_mark(&mut self, buffer: &mut Buffer) -> bool {
        let bytes = buffer.unused();
        let starts = |at: usize, mark: &str| bytes[at..].starts_with(mark.as_bytes());
        let is_mark = |&at: &usize| starts(at, STREAM_MARK) || self.header.is_some() && starts(at, FRAME_MARK);
        let found = memchr::memchr2_iter(b'Y', b'F', bytes).find(is_mark);
        buffer.consume(found.unwrap_or(bytes.len().saturating_sub(STREAM_MARK.len() - 1)));
        self.adrift = found.is_none();
        found.is_some()
    }
}

fn parse_header(fields: &[u8], options: &Options) -> Result<(Layout, Rate), Problem> {
    let mut size = Size { width: 0, height: 0 };
    let (mut format, mut rate, mut range, mut region) = (Format::Yuv420, None, None, None);
    let (mut matrix, mut is_rgb) = (Matrix::default(), false);
    for field in String::from_utf8_lossy(fields).split_ascii_whitespace() {
        let bad = || Problem::BadHeader(field.to_owned());
        let number = |text: &str| text.parse::<u32>().map_err(|_| bad());
        match field.split_at_checked(1).ok_or_else(bad)? {
            ("W", width) => size.width = number(width)? as usize,
            ("H", height) => size.height = number(height)? as usize,
            ("F", ratio) => {
                let (frames, seconds) = ratio.split_once(':').ok_or_else(bad)?;
                rate = Rate::new(number(frames)?, number(seconds)?);
            }
            ("C", "420jpeg" | "420mpeg2" | "420paldv") => format = Format::Yuv420,
            ("C", name) => format = LAYOUTS.iter().find(|(known, _)| *known == name).ok_or_else(bad)?.1,
            ("X", extension) => match extension.split_once('=') {
                Some(("COLORRANGE", name)) => range = name.parse().ok(),
                Some(("MATRIX", "GBR")) => is_rgb = true,
                Some(("MATRIX", name)) => matrix = name.parse().unwrap_or_default(),
                Some(("ROI", text)) => region = Some(text.parse().map_err(|_| bad())?),
                _ => {}
            },
            _ => {}
        }
    }
    let layout = Layout::new(if is_rgb && format == Format::Yuv444 { Format::Gbr } else { format }, size)?;
    let layout = layout.with_colour(Colour { matrix, range: range.unwrap_or(layout.colour().range) });
    let options = Options { region: options.region.or(region), ..*options };
    Ok((options.apply(layout)?, options.fps.or(rate).unwrap_or_default()))
}

/// A recording's frames say when they were captured.
fn parse_time(fields: &[u8]) -> Option<Duration> {
    let micros = str::from_utf8(fields).ok()?.split_ascii_whitespace().find_map(|it| it.strip_prefix("XTIME="))?;
    micros.parse().ok().map(Duration::from_micros)
}
