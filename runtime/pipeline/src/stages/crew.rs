//! Worker threads and their queues, and which camera gets which.

use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender, bounded, select_biased};

use super::work::Captured;
use super::{Judge, Settings};
use crate::Role;

pub(super) enum Job {
    Sense { lane: usize, frame: Captured },
    Classify { lane: usize, frame: u64, role: Role, rgb: Arc<Vec<u8>>, judge: Arc<Judge> },
}

pub(super) struct Crew {
    pub threads: usize,
    to_sense: (Sender<Job>, Receiver<Job>),
    to_classify: (Sender<Job>, Receiver<Job>),
}

impl Crew {
    /// Each camera's crew, given which cameras are live.
    ///
    /// A live camera has a crew to itself, so that the kernel shares out the CPUs, and another camera's slow or hung
    /// network cannot keep its frames waiting. Replays have no deadline, and take turns with one crew.
    pub fn assign(live: &[bool], settings: &Settings) -> Vec<Arc<Self>> {
        let cameras = live.iter().filter(|live| **live).count();
        // Two threads let a frame's classifiers run side by side.
        let share = settings.threads.div_ceil(cameras.max(1)).max(settings.threads.min(2));
        let shared = Self::new(settings.threads, (live.len() - cameras) * settings.replay_window);
        live.iter().map(|&live| if live { Self::new(share, share) } else { shared.clone() }).collect()
    }

    /// With room for both classifiers of so many `frames`.
    fn new(threads: usize, frames: usize) -> Arc<Self> {
        Arc::new(Self { threads, to_sense: bounded(frames), to_classify: bounded(2 * frames) })
    }

    /// Never waits: the lanes let no more frames in than the queues have room for.
    pub fn submit(&self, job: Job) {
        let (queue, _) = if matches!(job, Job::Sense { .. }) { &self.to_sense } else { &self.to_classify };
        queue.try_send(job).expect("the queues have room for every frame in flight");
    }

    /// Waits for a job, until `dismissal` has no sender left. Frames under way are finished before new ones are begun.
    pub fn next(&self, dismissal: &Receiver<()>) -> Option<Job> {
        select_biased! {
            recv(self.to_classify.1) -> job => job.ok(),
            recv(self.to_sense.1) -> job => job.ok(),
            recv(dismissal) -> _ => None,
        }
    }
}
