//! Flipping bits, and runs in which that is done between frames.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use forewarn_board::{Error, Next, PictureFile};
use forewarn_kernels::seal::Regions;
use forewarn_pipeline::{Bundle, Camera, Event, Feed, Health, Judge, Pipeline, Settings, Sink, State, Timing, Verdict};
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub struct Bit {
    pub address: usize,
    pub mask: u8,
}

impl Bit {
    pub fn byte(self) -> u8 {
        unsafe { std::ptr::with_exposed_provenance::<u8>(self.address).read_volatile() }
    }

    pub fn flip(self) {
        unsafe { std::ptr::with_exposed_provenance_mut::<u8>(self.address).write_volatile(self.byte() ^ self.mask) }
    }
}

pub fn invert(regions: &[Range<usize>]) {
    regions.iter().cloned().flatten().for_each(|address| Bit { address, mask: 0xff }.flip());
}

/// Each bit of the regions is as likely as any other.
pub fn random_bits(regions: &[Range<usize>], count: usize, seed: u64) -> Vec<Bit> {
    let (mut random, bytes) = (fastrand::Rng::with_seed(seed), regions.iter().map(Range::len).sum::<usize>());
    let bit = |_| {
        let mut offset = random.usize(..bytes);
        let region = regions.iter().find(|region| offset.checked_sub(region.len()).map(|rest| offset = rest).is_none());
        Bit { address: region.unwrap().start + offset, mask: 1 << random.u8(..8) }
    };
    (0..count).map(bit).collect()
}

pub fn judge(bundle: Bundle) -> Arc<Judge> {
    Judge::new(bundle.into(), Timing::default()).into()
}

/// That `kind` of a judge's memory and of its networks'.
pub fn memory(judge: &Judge, kind: fn(&Regions) -> Vec<Range<usize>>) -> Vec<Range<usize>> {
    let networks = judge.bundle().members().iter().map(|member| member.network().regions());
    networks.chain([judge.regions()]).flat_map(|regions| kind(&regions)).collect()
}

/// One thread, and one frame at a time: no work is under way while the next frame is read.
pub fn one_by_one() -> Settings {
    let mut settings = Settings::new(1);
    settings.replay_window = 1;
    settings
}

struct Script<F> {
    pictures: Vec<PictureFile>,
    next: usize,
    before: F,
}

impl<F: FnMut(usize) + Send> Feed for Script<F> {
    fn next(&mut self, _: Duration) -> Result<Next<'_>, Error> {
        (self.before)(self.next);
        self.next += 1;
        Ok(self.pictures.get(self.next - 1).cloned().map_or(Next::Ended, Next::Picture))
    }
}

/// `before` is called with each frame's number before that is read, and once more before the end.
pub fn camera(name: &str, pictures: &[PictureFile], before: impl FnMut(usize) + Send + 'static) -> Camera {
    Camera { name: name.into(), feed: Box::new(Script { pictures: pictures.into(), next: 0, before }), live: false }
}

#[derive(Default)]
pub struct Log(Mutex<Vec<Event>>);

impl Sink for Log {
    fn send(&self, event: Event) -> io::Result<()> {
        self.0.lock().push(event);
        Ok(())
    }
}

impl Log {
    pub fn of(judge: &Arc<Judge>, settings: &Settings, cameras: impl IntoIterator<Item = Camera>) -> Self {
        let (log, stop) = (Self::default(), AtomicBool::new(false));
        let cameras = cameras.into_iter().map(|camera| (camera, judge.clone())).collect();
        Pipeline::new(cameras, settings, &log, &stop).unwrap().run(|_| ()).unwrap();
        log
    }

    pub fn one_by_one(
        judge: &Arc<Judge>,
        pictures: &[PictureFile],
        before: impl FnMut(usize) + Send + 'static,
    ) -> Self {
        Self::of(judge, &one_by_one(), [camera("front", pictures, before)])
    }

    pub fn verdicts(&self) -> Vec<Verdict> {
        let verdict = |event: &Event| if let Event::Verdict(it) = event { Some(it.clone()) } else { None };
        self.0.lock().iter().filter_map(verdict).collect()
    }

    /// All that the `early` events and then the verdicts say, but for times. A float's text has all its bits.
    pub fn answers(&self) -> Vec<String> {
        let early = |event: &Event| match event {
            Event::Early(early) => Some(format!("{:?}", (early.origin.frame, early.sensor_uncertainty, early.reasons))),
            _ => None,
        };
        let early: Vec<_> = self.0.lock().iter().filter_map(early).collect();
        early.into_iter().chain(self.verdicts().iter().map(answer)).collect()
    }

    pub fn damage(&self) -> Vec<Health> {
        let damage = |event: &Event| match event {
            Event::Health(health) if health.state == State::Corrupted => Some(health.clone()),
            _ => None,
        };
        self.0.lock().iter().filter_map(damage).collect()
    }
}

pub fn answer(Verdict { origin, label, scores, risk, reasons, bundle, thresholds, .. }: &Verdict) -> String {
    format!("{:?}", (origin.frame, label, scores, risk, reasons, bundle, thresholds))
}
