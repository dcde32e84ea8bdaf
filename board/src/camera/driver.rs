//! What a camera's driver can be asked, in plain values. It is trusted for nothing: any answer may be odd.

use std::io;
use std::time::Duration;

use v4l::capability::Flags;

use crate::clock::Rate;
use crate::frame::Size;

/// The most planes of memory that a supported format has.
pub(super) const MAX_PLANES: usize = 3;

/// V4L2's requests, alike for single- and multi-planar devices. Dropping it stops the capture.
pub(super) trait Driver: Send {
    fn identity(&self) -> &Identity;
    fn capabilities(&self) -> Flags;

    fn formats(&self) -> Vec<Code>;
    fn sizes(&self, code: Code) -> Choices<Size>;
    fn rates(&self, code: Code, size: Size) -> Choices<Rate>;

    fn mode(&self) -> io::Result<Mode>;
    /// Gives the mode that the driver chose instead.
    fn set_mode(&mut self, code: Code, size: Size) -> io::Result<Mode>;
    fn rate(&self) -> Option<Rate>;
    fn set_rate(&mut self, rate: Rate) -> io::Result<()>;

    /// Gives the number of buffers that the driver chose instead.
    fn start(&mut self, buffers: u32) -> io::Result<u32>;
    /// Whether there was news, good or bad, before `deadline`.
    fn wait(&self, deadline: Duration) -> io::Result<bool>;
    /// The oldest buffer that is ready, if any is.
    fn take_filled(&mut self) -> io::Result<Option<Filled>>;
    fn give_back(&mut self, buffer: Filled) -> io::Result<()>;
    /// What the driver put into each plane. Those that the mode lacks are empty.
    fn planes<'a>(&'a self, buffer: &'a Filled) -> [&'a [u8]; MAX_PLANES];
}

/// A pixel format's four characters.
pub(super) type Code = [u8; 4];

/// What stays the same when a device node's number changes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub driver: String,
    pub model: String,
    /// Where it is plugged in.
    pub bus: String,
    /// Which of its device's nodes this is.
    pub(super) index: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choices<T> {
    /// Empty if the driver does not say.
    Listed(Vec<T>),
    Between(T, T),
}

/// `v4l2_pix_format` or `v4l2_pix_format_mplane`.
#[derive(Clone, Debug)]
pub(super) struct Mode {
    pub code: Code,
    pub size: Size,
    pub field: u32,
    /// Each plane of memory's `bytesperline` and `sizeimage`.
    pub planes: Vec<(usize, usize)>,
    pub colorspace: u32,
    pub ycbcr_enc: u32,
    pub quantization: u32,
}

/// A buffer that the driver has filled, and leaves alone until it is given back.
pub(super) struct Filled {
    pub index: u32,
    pub sequence: u32,
    pub flagged_as_error: bool,
    /// Only if it is on the monotonic clock.
    pub stamp: Option<Duration>,
    /// Where each plane's data starts and ends.
    pub used: [(usize, usize); MAX_PLANES],
}
