//! The main thread while the pipeline runs: it reloads, which must hold up neither frames nor the watchdog.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use forewarn_pipeline::{Bundle, Failures, Judge, Pipeline};

use crate::roster::{self, Entry, Roster};
use crate::schedule::Schedule;
use crate::systemd::Manager;
use crate::{memory, signals};

/// By then the threads have as a rule let go of a bundle that was swapped out.
const RETIREMENT: Duration = Duration::from_secs(1);

/// What the command line and the file ask for together.
pub struct Request {
    pub roster: Roster,
    pub schedule: Schedule,
    pub check_memory: bool,
    /// `None` without a file.
    pub outputs: Option<forewarn_outputs::Config>,
}

pub struct Service<'a> {
    pipeline: &'a Pipeline<'a>,
    manager: &'a Manager,
    started_with: &'a Request,
    loaded: Vec<Bundle>,
    /// Kept so that this thread frees them: blocks that another frees stay in its cache, and pin their pages.
    retiring: Option<(Vec<Bundle>, Instant)>,
}

fn bundles_of(judges: Vec<Arc<Judge>>) -> Vec<Bundle> {
    judges.iter().map(|judge| judge.bundle().clone()).collect()
}

impl<'a> Service<'a> {
    pub fn new(pipeline: &'a Pipeline, manager: &'a Manager, request: &'a Request, judges: Vec<Arc<Judge>>) -> Self {
        Self { pipeline, manager, started_with: request, loaded: bundles_of(judges), retiring: None }
    }

    /// Runs the pipeline to its end, and takes up a new `request` whenever `reload` is set.
    pub fn run(mut self, reload: &AtomicBool, request: impl Fn() -> Result<Request>) -> Result<Failures> {
        let Self { pipeline, manager, .. } = self;
        thread::scope(|scope| {
            let (alive, ended) = mpsc::channel::<()>();
            let supervisor = thread::Builder::new().name("supervisor".into()).spawn_scoped(scope, move || {
                let _alive = alive;
                pipeline.run(manager.watcher())
            })?;
            let mut repairs = 0;
            while ended.recv_timeout(signals::POLL) == Err(RecvTimeoutError::Timeout) {
                if reload.swap(false, Ordering::Relaxed) {
                    manager.reloading();
                    // Makes room. The heap is trimmed later even if this reload fails, as others may free it last.
                    self.retiring = Some((Vec::new(), Instant::now()));
                    let outcome = request().and_then(|request| self.swap_to(&request));
                    let failure = outcome.err().map(|error| format!("not reloaded, so nothing has changed: {error:#}"));
                    failure.iter().for_each(|failure| log::error!("{failure}"));
                    manager.reloaded(&failure.unwrap_or_default());
                    memory::release_freed();
                }
                let has_retired = self.retiring.take_if(|(_, since)| since.elapsed() >= RETIREMENT).map(drop).is_some();
                // A repair may have loaded a network again.
                let has_repaired = std::mem::replace(&mut repairs, pipeline.repairs()) != repairs;
                if has_retired || has_repaired {
                    memory::release_freed();
                }
            }
            manager.stopping();
            Ok(supervisor.join().expect("the pipeline catches its panics")?)
        })
    }

    /// Changes everything that can change between two frames, or nothing.
    fn swap_to(&mut self, Request { roster, schedule, check_memory, outputs }: &Request) -> Result<()> {
        let (cameras, judges) = (&roster.cameras, roster.judges(&self.loaded)?);
        self.pipeline.swap(|name| Some(judges[cameras.iter().position(|camera| camera.name == name)?].clone()));
        log::info!("reloaded");
        roster::warn_of_shortcomings(cameras, &judges);
        self.retiring = Some((std::mem::replace(&mut self.loaded, bundles_of(judges)), Instant::now()));

        let old = self.started_with;
        let same_sources = cameras.iter().map(Entry::identity).eq(old.roster.cameras.iter().map(Entry::identity));
        for (is_same, what) in [
            (same_sources, "the cameras or their sources"),
            (*schedule == old.schedule, "`threads`, `cpus` or `nice`"),
            (*check_memory == old.check_memory, "`check_memory`"),
            (*outputs == old.outputs, "the outputs"),
        ] {
            if !is_same {
                log::warn!("the change to {what} needs a restart");
            }
        }
        Ok(())
    }
}
