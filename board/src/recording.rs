//! Writing frames as YUV4MPEG2 that replays to the same bits.

use std::io::{self, Write};
use std::time::Duration;

use crate::clock::Rate;
use crate::colour::{Matrix, Range};
use crate::frame::{Format, Frame, Layout};
use crate::stream::y4m::{FRAME_MARK, LAYOUTS, STREAM_MARK};

/// Samples are only rearranged into planes. What the format has no field for goes into `X` fields, which other programs
/// pass over: the colour matrix, the region of interest, and each frame's time.
pub struct Recording<W> {
    out: W,
    layout: Layout,
    /// The channels to write, in order.
    channels: &'static [usize],
    pending: Vec<u8>,
}

impl<W: Write> Recording<W> {
    /// The header goes out with the first frame.
    pub fn new(out: W, layout: Layout, rate: Rate) -> Self {
        use Format::*;
        let (planar, channels): (_, &[_]) = match layout.format() {
            Nv12 | Nv21 | Yuv420 | Yvu420 => (Yuv420, &[0, 1, 2]),
            Yuyv | Uyvy | Yvyu | Vyuy | Nv16 | Nv61 | Yuv422 => (Yuv422, &[0, 1, 2]),
            Yuv411 => (Yuv411, &[0, 1, 2]),
            Yuv444 | Yuva444 => (Yuv444, &[0, 1, 2]),
            Rgb | Bgr | Rgba | Bgra | Gbr => (Yuv444, &[1, 2, 0]),
            Grey => (Grey, &[0]),
        };
        let (name, _) = LAYOUTS.iter().find(|(_, format)| *format == planar).expect("each of these has a name");
        let (size, colour, (frames, seconds)) = (layout.size(), layout.colour(), rate.fraction());
        // FFmpeg refuses a header of over 96 bytes, so what goes without saying is left out.
        let mut extensions = String::new();
        if colour.range == Range::Full || !layout.format().is_yuv() {
            extensions += &format!(" XCOLORRANGE={:?}", colour.range).to_uppercase();
        }
        match (layout.format().is_yuv(), colour.matrix) {
            (true, Matrix::Bt601) => {}
            (true, matrix) => extensions += &format!(" XMATRIX={matrix:?}").to_uppercase(),
            (false, _) if planar == Grey => {}
            (false, _) => extensions += " XMATRIX=GBR",
        }
        if layout.window().size != size {
            extensions += &format!(" XROI={}", layout.window());
        }
        let header = format!("{STREAM_MARK}W{} H{} F{frames}:{seconds} C{name}{extensions}\n", size.width, size.height);
        Self { out, layout, channels, pending: header.into_bytes() }
    }

    /// Writes a frame with its time since the first. A frame of another kind than the first is refused.
    pub fn push(&mut self, frame: Frame<'_>, time: Duration) -> io::Result<()> {
        let (layout, first) = (frame.layout(), self.layout);
        if layout != first {
            return Err(io::Error::other(format!("the source changed its frames from {first} to {layout}")));
        }
        writeln!(self.pending, "{FRAME_MARK} XTIME={}", time.as_micros())?;
        for channel in self.channels.iter().map(|&index| layout.format().channels()[index]) {
            let samples = layout.size().width.div_ceil(layout.format().pixels_per_sample(channel));
            for row in frame.plane(channel.plane).chunks(layout.stride(channel.plane)) {
                match channel.step {
                    1 => self.pending.extend(&row[..samples]),
                    step => self.pending.extend(row[channel.first..].iter().step_by(step).take(samples)),
                }
            }
        }
        let written = self.out.write_all(&self.pending);
        self.pending.clear();
        written
    }
}
