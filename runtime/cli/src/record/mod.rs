//! `forewarn record`.

mod store;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use forewarn_board::{Format, Frame, Layout, Next, Rate, Resizer, Source, Target, monotonic_now};

use self::store::Store;
use crate::{load, options, signals};

/// The longest wait before a request to stop is seen.
const POLL: Duration = Duration::from_millis(250);
/// A live source that gives nothing for so long is worth a warning.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// A camera such as /dev/video0, a video file, a FIFO, pictures, or - for standard input
    #[arg(long, value_name = "SRC")]
    source: PathBuf,
    /// A new FILE.y4m, - for YUV4MPEG2 on standard output, or a folder for PNG pictures
    #[arg(long, value_name = "PATH")]
    out: PathBuf,
    /// Save what the network gets: each frame cropped and resized to its input
    #[arg(long)]
    resized: bool,
    /// The bundle that decides a camera's mode and the size of --resized [default: the built-in one]
    #[arg(long, value_name = "DIR")]
    bundle: Option<PathBuf>,
    /// Stop after saving N frames [default: at the source's end, or on Ctrl-C]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
    frames: Option<u64>,
    /// Stop this long after the first frame
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    seconds: Option<Duration>,
    /// Save one frame in so many seconds [default: every frame]
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    every: Option<Duration>,
    #[command(flatten)]
    video: options::Video,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=1e6).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("a number of seconds from 0.001 to 1000000, such as 0.5")
}

#[derive(Default)]
struct Tally {
    saved: u64,
    missed: u64,
    unreadable: u64,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let bundle = load::bundle(self.bundle.as_deref())?;
        let mut source = self.video.open(&self.source, &bundle)?;
        let stop = signals::stop_flag()?;
        if self.out.as_os_str() == "-" {
            // A player that is paused holds up the write for ever.
            signals::enforce(stop.clone())?;
        }
        let mut store = Store::create(&self.out).with_context(|| self.out.display().to_string())?;
        let mut tally = Tally::default();
        let copied = self.copy(&mut source, bundle.target(), &mut store, &mut tally, &stop);
        let closed = store.close().with_context(|| self.out.display().to_string());

        let Tally { saved, missed, unreadable } = tally;
        if saved > 0 {
            let missed = if missed > 0 { format!("; {missed} more were dropped or spoilt") } else { String::new() };
            log::info!("{}: saved {saved} frames{missed}", self.out.display());
        }
        copied.and(closed)?;
        ensure!(saved > 0, "{}: gave no frame, so nothing was saved", source.name().display());
        ensure!(unreadable == 0, "{}: {unreadable} frames were unreadable and are left out", source.name().display());
        Ok(())
    }

    fn copy(
        &self,
        source: &mut Source,
        target: Target,
        store: &mut Store,
        tally: &mut Tally,
        stop: &AtomicBool,
    ) -> Result<()> {
        let live = source.is_live();
        let (mut resizer, mut rgb) = (Resizer::new(target.size, target.fit), vec![0; 3 * target.size.pixels()]);
        let input = Layout::new(Format::Rgb, target.size)?;
        let (mut first, mut due, mut pictures) = (None, Duration::ZERO, 0);
        let mut silent_since = Some(monotonic_now());
        let is_over = |time: Duration| self.seconds.is_some_and(|length| time >= length);
        let is_stopped = || stop.load(Ordering::Relaxed);
        while !is_stopped() && !source.wait_for_header(POLL)? {}
        let rate = self.every.map_or(source.rate(), |every| Rate::new(1000, every.as_millis() as u32));
        while !is_stopped() && self.frames.is_none_or(|limit| tally.saved < limit) {
            let picture;
            let (frame, time) = match source.next(POLL)? {
                Next::Frame(capture) => {
                    tally.missed += capture.dropped;
                    (capture.frame, if live { capture.captured } else { capture.time })
                }
                Next::Picture(file) => {
                    pictures += 1;
                    match file.decode() {
                        Ok(decoded) => picture = decoded,
                        Err(error) => {
                            tally.pass_over(error, live);
                            continue;
                        }
                    }
                    (picture.frame(), Rate::default().time_of(pictures))
                }
                Next::Spoilt(error) => {
                    tally.pass_over(error, live);
                    continue;
                }
                Next::Lost(error) => {
                    log::warn!("{error}");
                    silent_since = None;
                    continue;
                }
                Next::TimedOut if live && first.is_some_and(|first| is_over(monotonic_now() - first)) => break,
                Next::TimedOut => {
                    if silent_since.take_if(|since| live && monotonic_now() > *since + SILENCE).is_some() {
                        log::warn!("{}: no frame for {} s", self.source.display(), SILENCE.as_secs());
                    }
                    continue;
                }
                Next::Ended => break,
            };
            silent_since = Some(monotonic_now());
            let time = time.saturating_sub(*first.get_or_insert(time));
            if is_over(time) {
                break;
            }
            if time < due {
                continue;
            }
            if let Some(every) = self.every {
                due = every.saturating_mul((time.as_nanos() / every.as_nanos() + 1).try_into()?);
            }
            let frame = if self.resized {
                resizer.resize(frame, &mut rgb);
                Frame::new(input, &rgb)?
            } else {
                frame
            };
            store.save(frame, time, rate.unwrap_or_default()).with_context(|| self.out.display().to_string())?;
            tally.saved += 1;
        }
        Ok(())
    }
}

impl Tally {
    /// A live source spoils a frame now and then. In a replay it is a fault.
    fn pass_over(&mut self, error: forewarn_board::Error, live: bool) {
        if !live {
            log::error!("{error}");
        }
        *(if live { &mut self.missed } else { &mut self.unreadable }) += 1;
    }
}
