//! Latency from capture to each kind of event.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Result, ensure};
use forewarn_board::{Kind, Next};
use forewarn_pipeline::{Bundle, Camera, Event, Settings, Sink};
use parking_lot::Mutex;

use super::report::Timing;
use super::{Args, WARM_UP};

#[derive(Default)]
struct Latencies {
    early: Mutex<Vec<Duration>>,
    verdict: Mutex<Vec<Duration>>,
}

impl Sink for Latencies {
    fn send(&self, event: Event) -> io::Result<()> {
        match event {
            Event::Early(early) if early.origin.frame >= WARM_UP as u64 => self.early.lock().push(early.latency),
            Event::Verdict(verdict) if verdict.origin.frame >= WARM_UP as u64 => {
                self.verdict.lock().push(verdict.latency)
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn time(args: &Args, path: &Path) -> Result<Vec<Timing>> {
    let bundle = Bundle::open(&args.model)?;
    let frames = WARM_UP + args.runs;
    let mut source = args.video.open(path, &bundle)?;
    let camera = if source.kind() == Kind::Pictures {
        let mut files = Vec::new();
        while let Next::Picture(file) = source.next(Duration::ZERO)? {
            files.push(file);
        }
        let repeated: Vec<_> = files.into_iter().cycle().take(frames).collect();
        Camera { name: "bench".into(), feed: Box::new(repeated.into_iter()), live: false }
    } else {
        Camera::new("bench".into(), source)
    };

    let mut settings = Settings::new(args.threads);
    settings.frames = Some(frames as u64);
    // A frame that queued behind another would measure the queue.
    settings.replay_window = 1;
    let latencies = Latencies::default();
    crate::run::check(forewarn_pipeline::run(&bundle, vec![camera], &settings, &latencies, &AtomicBool::new(false))?)?;
    let (early, verdict) = (latencies.early.into_inner(), latencies.verdict.into_inner());
    ensure!(
        !verdict.is_empty(),
        "{}: ended within the {WARM_UP} frames of warm-up; give a longer source",
        path.display()
    );
    Ok(vec![Timing::new("early".into(), early), Timing::new("verdict".into(), verdict)])
}
