//! V4L2's system calls.
//!
//! These go through v4l's `ioctl` layer. Its higher layers have no multi-planar capture, panic on names and values that
//! real drivers give, drop the colour matrix, and cannot carry on after a time-out.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;
use std::{array, io, mem, ptr};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{OFlags, major, minor};
use v4l::buffer::{self, Type};
use v4l::capability::Flags;
use v4l::format::FieldOrder;
use v4l::v4l_sys::*;
use v4l::v4l2::vidioc::*;

use super::driver::{Choices, Code, Driver, Filled, Identity, MAX_PLANES, Mode};
use crate::clock::{Rate, readable_before};
use crate::error::Problem;
use crate::frame::Size;

const MMAP: u32 = v4l::Memory::Mmap as u32;
/// Ends a list whose driver ignores the index.
const MAX_LISTED: u32 = 256;

struct Device {
    file: File,
    identity: Identity,
    capabilities: Flags,
    /// The `v4l2_buf_type` of every request.
    kind: u32,
    /// Each buffer's planes.
    buffers: Vec<Vec<MmapRaw>>,
}

/// Changes nothing, and disturbs no program that is capturing.
pub(super) fn open(path: &Path) -> Result<Box<dyn Driver>, Problem> {
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::options().read(true).write(true).custom_flags(flags.bits() as i32).open(path)?;
    // SAFETY: the request's own type.
    let about: v4l2_capability =
        unsafe { ask(&file, VIDIOC_QUERYCAP, |_| {}) }.map_err(|_| Problem::NotACamera("it is no V4L2 device"))?;
    let of_whole_device = Flags::from(about.capabilities);
    let capabilities =
        if of_whole_device.contains(Flags::DEVICE_CAPS) { about.device_caps.into() } else { of_whole_device };
    let kind = if capabilities.contains(Flags::VIDEO_CAPTURE) { Type::VideoCapture } else { Type::VideoCaptureMplane };

    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).split('\0').next().unwrap_or_default().to_owned();
    let number = file.metadata()?.rdev();
    let index = fs::read_to_string(format!("/sys/dev/char/{}:{}/index", major(number), minor(number)));
    let identity = Identity {
        driver: text(&about.driver),
        model: text(&about.card),
        bus: text(&about.bus_info),
        index: index.ok().and_then(|index| index.trim().parse().ok()).unwrap_or(0),
    };
    Ok(Box::new(Device { file, identity, capabilities, kind: kind as u32, buffers: Vec::new() }))
}

impl Driver for Device {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn capabilities(&self) -> Flags {
        self.capabilities
    }

    fn formats(&self) -> Vec<Code> {
        // SAFETY: the request's own type.
        let all =
            unsafe { self.list(VIDIOC_ENUM_FMT, |it: &mut v4l2_fmtdesc, at| (it.index, it.type_) = (at, self.kind)) };
        all.iter().map(|format| format.pixelformat.to_le_bytes()).collect()
    }

    fn sizes(&self, code: Code) -> Choices<Size> {
        let fill = |it: &mut v4l2_frmsizeenum, at| (it.index, it.pixel_format) = (at, u32::from_le_bytes(code));
        // SAFETY: the request's own type, whose union holds only integers.
        unsafe {
            match &self.list(VIDIOC_ENUM_FRAMESIZES, fill)[..] {
                [first, ..] if first.type_ != v4l2_frmsizetypes_V4L2_FRMSIZE_TYPE_DISCRETE => {
                    let it = first.__bindgen_anon_1.stepwise;
                    Choices::Between(size(it.min_width, it.min_height), size(it.max_width, it.max_height))
                }
                all => Choices::Listed(
                    all.iter().map(|it| it.__bindgen_anon_1.discrete).map(|it| size(it.width, it.height)).collect(),
                ),
            }
        }
    }

    fn rates(&self, code: Code, size: Size) -> Choices<Rate> {
        let fill = |it: &mut v4l2_frmivalenum, at| {
            (it.index, it.pixel_format) = (at, u32::from_le_bytes(code));
            (it.width, it.height) = (size.width as u32, size.height as u32);
        };
        // SAFETY: the request's own type, whose union holds only integers.
        unsafe {
            match &self.list(VIDIOC_ENUM_FRAMEINTERVALS, fill)[..] {
                [first, ..] if first.type_ != v4l2_frmivaltypes_V4L2_FRMIVAL_TYPE_DISCRETE => {
                    let periods = first.__bindgen_anon_1.stepwise;
                    let ends = rate(periods.max).zip(rate(periods.min));
                    ends.map_or(Choices::Listed(Vec::new()), |(slow, fast)| Choices::Between(slow, fast))
                }
                all => Choices::Listed(all.iter().filter_map(|it| rate(it.__bindgen_anon_1.discrete)).collect()),
            }
        }
    }

    fn mode(&self) -> io::Result<Mode> {
        self.ask_about_mode(VIDIOC_G_FMT, |_| {})
    }

    fn set_mode(&mut self, code: Code, size: Size) -> io::Result<Mode> {
        self.ask_about_mode(VIDIOC_S_FMT, |it| {
            // Both kinds of format start with these four fields.
            it.fmt.pix.width = size.width as u32;
            it.fmt.pix.height = size.height as u32;
            it.fmt.pix.pixelformat = u32::from_le_bytes(code);
            it.fmt.pix.field = FieldOrder::Progressive as u32;
        })
    }

    fn rate(&self) -> Option<Rate> {
        // SAFETY: the request's own type, whose union holds `capture` for capture.
        unsafe {
            let answer = ask(&self.file, VIDIOC_G_PARM, |it: &mut v4l2_streamparm| it.type_ = self.kind).ok()?;
            rate(answer.parm.capture.timeperframe)
        }
    }

    fn set_rate(&mut self, rate: Rate) -> io::Result<()> {
        let (denominator, numerator) = rate.fraction();
        let fill = |it: &mut v4l2_streamparm| {
            it.type_ = self.kind;
            it.parm.capture.timeperframe = v4l2_fract { numerator, denominator };
        };
        // SAFETY: the request's own type.
        unsafe { ask(&self.file, VIDIOC_S_PARM, fill).map(drop) }
    }

    fn start(&mut self, buffers: u32) -> io::Result<u32> {
        let request = |it: &mut v4l2_requestbuffers| (it.count, it.type_, it.memory) = (buffers, self.kind, MMAP);
        // SAFETY: the request's own type.
        let count = unsafe { ask(&self.file, VIDIOC_REQBUFS, request)?.count };
        for index in 0..count {
            let (_, planes) = self.ask_about_buffer(VIDIOC_QUERYBUF, index)?;
            let map = |plane: &v4l2_plane| {
                // SAFETY: a mapped plane's union holds its offset.
                let offset = unsafe { plane.m.offset };
                MmapOptions::new().offset(offset.into()).len(plane.length as usize).map_raw(&self.file)
            };
            self.buffers.push(planes.iter().take_while(|plane| plane.length > 0).map(map).collect::<Result<_, _>>()?);
            self.ask_about_buffer(VIDIOC_QBUF, index)?;
        }
        // SAFETY: the request's own type.
        unsafe { ask(&self.file, VIDIOC_STREAMON, |kind: &mut u32| *kind = self.kind)? };
        Ok(count)
    }

    fn wait(&self, deadline: Duration) -> io::Result<bool> {
        readable_before(&self.file, deadline)
    }

    fn take_filled(&mut self) -> io::Result<Option<Filled>> {
        let (buffer, planes) = match self.ask_about_buffer(VIDIOC_DQBUF, 0) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(None),
            answer => answer?,
        };
        let flags = buffer::Flags::from(buffer.flags);
        let monotonic = flags & buffer::Flags::TIMESTAMP_MASK == buffer::Flags::TIMESTAMP_MONOTONIC;
        let timeval { tv_sec, tv_usec } = buffer.timestamp;
        let stamp = Duration::from_secs(tv_sec as u64).saturating_add(Duration::from_micros(tv_usec as u64));
        Ok(Some(Filled {
            index: buffer.index,
            sequence: buffer.sequence,
            flagged_as_error: flags.contains(buffer::Flags::ERROR),
            stamp: (monotonic && !stamp.is_zero()).then_some(stamp),
            used: planes.map(|plane| (plane.data_offset as usize, plane.bytesused as usize)),
        }))
    }

    fn give_back(&mut self, buffer: Filled) -> io::Result<()> {
        self.ask_about_buffer(VIDIOC_QBUF, buffer.index).map(drop)
    }

    fn planes<'a>(&'a self, buffer: &'a Filled) -> [&'a [u8]; MAX_PLANES] {
        let plane = |plane: usize| {
            let (map, (start, end)) = (self.buffers.get(buffer.index as usize)?.get(plane)?, buffer.used[plane]);
            // SAFETY: the mapping, which nothing writes to until `give_back` consumes `buffer`.
            unsafe { std::slice::from_raw_parts(map.as_ptr(), map.len()) }.get(start..end.min(map.len()))
        };
        array::from_fn(|index| plane(index).unwrap_or_default())
    }
}

impl Device {
    fn is_multi_planar(&self) -> bool {
        self.kind == Type::VideoCaptureMplane as u32
    }

    /// `request` is one that takes a `v4l2_format`.
    fn ask_about_mode(&self, request: _IOC_TYPE, fill: impl FnOnce(&mut v4l2_format)) -> io::Result<Mode> {
        let fill = |it: &mut v4l2_format| {
            it.type_ = self.kind;
            fill(it);
        };
        // SAFETY: the request's own type, whose union holds only integers for capture.
        let (single, multi) = unsafe { ask(&self.file, request, fill).map(|it| (it.fmt.pix, it.fmt.pix_mp))? };
        let mut mode = Mode {
            code: single.pixelformat.to_le_bytes(),
            size: size(single.width, single.height),
            field: single.field,
            planes: vec![(single.bytesperline as usize, single.sizeimage as usize)],
            colorspace: single.colorspace,
            ycbcr_enc: single.ycbcr_enc,
            quantization: single.quantization,
        };
        if self.is_multi_planar() {
            let planes = multi.plane_fmt.into_iter().take(multi.num_planes.into());
            mode.planes = planes.map(|plane| (plane.bytesperline as usize, plane.sizeimage as usize)).collect();
            mode.colorspace = multi.colorspace;
            (mode.ycbcr_enc, mode.quantization) = (multi.ycbcr_enc.into(), multi.quantization.into());
        }
        Ok(mode)
    }

    /// `request` is one that takes a `v4l2_buffer`. A single-planar buffer comes back as its own first plane.
    fn ask_about_buffer(&self, request: _IOC_TYPE, index: u32) -> io::Result<(v4l2_buffer, [v4l2_plane; MAX_PLANES])> {
        // SAFETY: the request's own type. Planes are integers, and outlive the call that fills them.
        unsafe {
            let mut planes: [v4l2_plane; MAX_PLANES] = mem::zeroed();
            let buffer = ask(&self.file, request, |it: &mut v4l2_buffer| {
                (it.index, it.type_, it.memory) = (index, self.kind, MMAP);
                if self.is_multi_planar() {
                    (it.m.planes, it.length) = (planes.as_mut_ptr(), MAX_PLANES as u32);
                }
            })?;
            if !self.is_multi_planar() {
                (planes[0].bytesused, planes[0].length, planes[0].m) = (buffer.bytesused, buffer.length, buffer.m);
            }
            Ok((buffer, planes))
        }
    }

    /// The answers for index 0, 1 and so on, up to the first refusal.
    ///
    /// # Safety
    /// As for [`ask`].
    unsafe fn list<T>(&self, request: _IOC_TYPE, fill: impl Fn(&mut T, u32)) -> Vec<T> {
        (0..MAX_LISTED).map_while(|index| unsafe { ask(&self.file, request, |it| fill(it, index)) }.ok()).collect()
    }
}

/// Passes a zeroed `T`, as `fill` leaves it, and gives back the driver's answer.
///
/// # Safety
/// `T` must be the C type that `request` takes.
unsafe fn ask<T>(file: &File, request: _IOC_TYPE, fill: impl FnOnce(&mut T)) -> io::Result<T> {
    let mut argument = unsafe { mem::zeroed() };
    fill(&mut argument);
    loop {
        match unsafe { v4l::v4l2::ioctl(file.as_raw_fd(), request, ptr::from_mut(&mut argument).cast()) } {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome.map(|()| argument),
        }
    }
}

fn size(width: u32, height: u32) -> Size {
    Size { width: width as usize, height: height as usize }
}

fn rate(period: v4l2_fract) -> Option<Rate> {
    Rate::new(period.denominator, period.numerator)
}
