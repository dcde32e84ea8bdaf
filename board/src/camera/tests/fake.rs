//! A folder of device nodes, whose drivers do as a test says.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;
use std::{array, fs, io, thread};

use rustix::io::Errno;
use tempfile::TempDir;
use v4l::capability::Flags;

use crate::camera::Camera;
use crate::camera::driver::{Choices, Code, Driver, Filled, Identity, MAX_PLANES, Mode};
use crate::source::{Absent, Input};
use crate::{Error, Options, Problem, Rate, Size, Source, Target, monotonic_now};

pub fn size(text: &str) -> Size {
    text.parse().unwrap()
}

pub fn mode(code: &Code, text: &str, planes: &[(usize, usize)]) -> Mode {
    let (code, size, planes) = (*code, size(text), planes.into());
    Mode { code, size, field: 1, planes, colorspace: 0, ycbcr_enc: 0, quantization: 0 }
}

#[derive(Clone, Default)]
pub struct Buffer {
    pub planes: Vec<Vec<u8>>,
    pub flagged: bool,
    pub stamp: Option<Duration>,
    /// Frames that the driver lost before this one.
    pub after_gap: u32,
}

impl From<Vec<u8>> for Buffer {
    fn from(bytes: Vec<u8>) -> Self {
        Self { planes: vec![bytes], ..Self::default() }
    }
}

pub struct Device {
    pub identity: Identity,
    pub capabilities: Flags,
    /// Each listed mode, with its highest rate.
    pub modes: Vec<(&'static Code, &'static str, u32)>,
    /// Formats for which it lists no size.
    pub unlisted: Vec<&'static Code>,
    pub mode: Mode,
    /// What it makes of a request.
    pub answer: fn(Mode) -> Mode,
    pub rate: Option<Rate>,
    /// Requests that fail, by name.
    pub failing: HashMap<&'static str, Errno>,
    pub ready: VecDeque<Buffer>,
    pub starts: u32,
    /// Buffers that have not been given back.
    pub lent: u32,
}

impl Device {
    /// It has this mode and no other.
    pub fn fixed(mode: Mode) -> Self {
        Self {
            identity: Identity { model: "Eye".into(), bus: "usb-1".into(), ..Identity::default() },
            capabilities: Flags::VIDEO_CAPTURE | Flags::STREAMING,
            modes: Vec::new(),
            unlisted: Vec::new(),
            mode,
            answer: |mode| mode,
            rate: None,
            failing: HashMap::new(),
            ready: VecDeque::new(),
            starts: 0,
            lent: 0,
        }
    }

    pub fn at_port(mut self, bus: &str) -> Self {
        self.identity.bus = bus.into();
        self
    }

    fn request(&self, name: &str) -> io::Result<()> {
        self.failing.get("all").or(self.failing.get(name)).map_or(Ok(()), |&errno| Err(errno.into()))
    }
}

/// While a test holds its lock, the driver hangs.
#[derive(Clone)]
pub struct Plugged(Arc<Mutex<Device>>);

impl Plugged {
    pub fn lock(&self) -> MutexGuard<'_, Device> {
        self.0.lock().unwrap()
    }

    pub fn show(&self, buffer: impl Into<Buffer>) {
        self.lock().ready.push_back(buffer.into());
    }
}

#[derive(Clone)]
pub struct Board {
    folder: Arc<TempDir>,
    devices: Arc<Mutex<HashMap<PathBuf, Plugged>>>,
}

impl Board {
    pub fn new() -> Self {
        Self { folder: Arc::new(TempDir::new().unwrap()), devices: Arc::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn plug(&self, name: &str, device: Device) -> Plugged {
        let plugged = Plugged(Arc::new(Mutex::new(device)));
        self.devices.lock().unwrap().insert(self.path(name), plugged.clone());
        fs::write(self.path(name), "").unwrap();
        plugged
    }

    pub fn unplug(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
        self.devices.lock().unwrap()[&self.path(name)].lock().failing.insert("all", Errno::NODEV);
    }

    pub fn link(&self, link: &str, name: &str) {
        fs::create_dir_all(self.path(link).parent().unwrap()).unwrap();
        _ = fs::remove_file(self.path(link));
        std::os::unix::fs::symlink(self.path(name), self.path(link)).unwrap();
    }

    pub fn driver(&self, path: &Path) -> Result<Box<dyn Driver>, Problem> {
        let plugged = self.devices.lock().unwrap()[&path.canonicalize()?].clone();
        let identity = plugged.lock().identity.clone();
        plugged.lock().request("open")?;
        Ok(Box::new(Fake { plugged, identity, taken: HashMap::new(), sequence: 0 }))
    }

    pub fn open(&self, name: &str, options: Options, target: Target, absent: Absent) -> Result<Source, Error> {
        let (board, path) = (self.clone(), self.path(name));
        let camera = Camera::open_with(Box::new(move |path| board.driver(path)), &path, &options, target, absent);
        Ok(Source::new(&path, Input::Camera(camera.map_err(|problem| problem.at(&path))?.into()), &options, target))
    }
}

struct Fake {
    plugged: Plugged,
    identity: Identity,
    taken: HashMap<u32, Buffer>,
    sequence: u32,
}

impl Driver for Fake {
    fn identity(&self) -> &Identity {
        &self.identity
    }

    fn capabilities(&self) -> Flags {
        self.plugged.lock().capabilities
    }

    fn formats(&self) -> Vec<Code> {
        let device = self.plugged.lock();
        let mut codes: Vec<_> =
            device.modes.iter().map(|mode| mode.0).chain(device.unlisted.clone()).copied().collect();
        codes.dedup();
        if codes.is_empty() { vec![device.mode.code] } else { codes }
    }

    fn sizes(&self, code: Code) -> Choices<Size> {
        Choices::Listed(self.plugged.lock().modes.iter().filter(|it| *it.0 == code).map(|it| size(it.1)).collect())
    }

    fn rates(&self, code: Code, wanted: Size) -> Choices<Rate> {
        let device = self.plugged.lock();
        let modes = device.modes.iter().filter(|it| (*it.0, size(it.1)) == (code, wanted));
        Choices::Listed(modes.filter_map(|it| Rate::new(it.2, 1)).collect())
    }

    fn mode(&self) -> io::Result<Mode> {
        Ok(self.plugged.lock().mode.clone())
    }

    fn set_mode(&mut self, code: Code, size: Size) -> io::Result<Mode> {
        let mut device = self.plugged.lock();
        device.request("set_mode")?;
        device.mode = (device.answer)(mode(&code, &size.to_string(), &[(0, 0)]));
        Ok(device.mode.clone())
    }

    fn rate(&self) -> Option<Rate> {
        self.plugged.lock().rate
    }

    fn set_rate(&mut self, rate: Rate) -> io::Result<()> {
        let mut device = self.plugged.lock();
        device.request("set_rate").map(|()| device.rate = Some(rate))
    }

    fn start(&mut self, buffers: u32) -> io::Result<u32> {
        let mut device = self.plugged.lock();
        device.request("start")?;
        device.starts += 1;
        Ok(buffers)
    }

    fn wait(&self, deadline: Duration) -> io::Result<bool> {
        loop {
            let device = self.plugged.lock();
            let news = !device.ready.is_empty() || device.request("take").is_err();
            drop(device);
            if news || monotonic_now() >= deadline {
                return Ok(news);
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    fn take_filled(&mut self) -> io::Result<Option<Filled>> {
        let mut device = self.plugged.lock();
        if device.failing.get("take") != Some(&Errno::AGAIN) {
            device.request("take")?;
        }
        let Some(buffer) = device.ready.pop_front() else { return Ok(None) };
        device.lent += 1;
        self.sequence += 1 + buffer.after_gap;
        let Buffer { flagged, stamp, .. } = buffer;
        self.taken.insert(self.sequence, buffer);
        let (index, used) = (self.sequence, Default::default());
        Ok(Some(Filled { index, sequence: index, flagged_as_error: flagged, stamp, used }))
    }

    fn give_back(&mut self, buffer: Filled) -> io::Result<()> {
        self.taken.remove(&buffer.index).expect("a buffer is given back once");
        let mut device = self.plugged.lock();
        device.lent -= 1;
        device.request("give_back")
    }

    fn planes<'a>(&'a self, buffer: &'a Filled) -> [&'a [u8]; MAX_PLANES] {
        array::from_fn(|plane| self.taken[&buffer.index].planes.get(plane).map_or(&[][..], |bytes| bytes))
    }
}
