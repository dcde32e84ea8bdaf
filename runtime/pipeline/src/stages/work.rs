//! The work on a frame, and the networks' working memory for one thread that does it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use forewarn_board::{PictureFile, Resizer, is_blank, monotonic_now};
use forewarn_onnx::Session;

use super::Judge;
use super::health::Condition;
use super::shrink::Shrunk;
use crate::verdict::those_that_hold;
use crate::{Bundle, Opinion, Origin, Reason, Reasons, Role, State, Timings};

/// A frame as it leaves its source.
pub(super) struct Captured {
    pub origin: Origin,
    pub judge: Arc<Judge>,
    pub valid_for: Option<Duration>,
    pub content: Content,
}

pub(super) enum Content {
    Resized(Shrunk),
    File(PictureFile),
    /// A replay's frame that cannot be decoded. It keeps its number and its turn.
    Spoilt(Condition),
}

/// A frame that SensorNet has seen.
pub(super) struct Sensed {
    pub origin: Origin,
    pub judge: Arc<Judge>,
    pub valid_for: Option<Duration>,
    pub rgb: Arc<Vec<u8>>,
    pub uncertainty: Option<f32>,
    pub reasons: Reasons,
    pub timings: Timings,
}

pub(super) fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = monotonic_now();
    (work(), monotonic_now() - start)
}

/// Turns a panic into a fault.
pub(super) fn guarded<T>(work: impl FnOnce() -> Result<T, Condition>) -> Result<T, Condition> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Condition::new(State::Crashed, format_args!("a worker crashed: {}", message.unwrap_or("no cause given"))))
    })
}

/// One thread's tools for each bundle in use.
#[derive(Default)]
pub(super) struct Workbench(Vec<Tools>);

struct Tools {
    bundle: Weak<Bundle>,
    resizer: Resizer,
    input: Vec<f32>,
    /// By role, made on first use.
    sessions: [Option<Session>; 3],
}

impl Workbench {
    pub fn sense(&mut self, frame: Captured) -> Result<Sensed, Condition> {
        let Captured { origin, judge, valid_for, content } = frame;
        let tools = self.tools_for(&judge.bundle);
        let Shrunk { rgb, took: resize, frozen } = match content {
            Content::Resized(shrunk) => shrunk,
            Content::File(file) => {
                let (rgb, took) = timed(|| guarded(|| tools.shrink(&file)));
                Shrunk { rgb: rgb?, took, frozen: false }
            }
            Content::Spoilt(fault) => return Err(fault),
        };
        let (uncertainty, took) = timed(|| tools.infer(&judge.bundle, Role::SensorNet, &rgb, |output, _| output[0]));
        let uncertainty = uncertainty?;
        let timings = Timings { resize, sensornet: uncertainty.map(|_| took), ..Timings::default() };
        let reasons = judge.rule().early(uncertainty)
            | those_that_hold([(Reason::Blank, is_blank(&rgb, tools.resizer.size())), (Reason::Frozen, frozen)]);
        Ok(Sensed { origin, judge, valid_for, rgb: rgb.into(), uncertainty, reasons, timings })
    }

    /// `None` where the classifier's output is not valid.
    pub fn classify(&mut self, bundle: &Arc<Bundle>, role: Role, rgb: &[u8]) -> Result<Option<Opinion>, Condition> {
        Ok(self
            .tools_for(bundle)
            .infer(bundle, role, rgb, |output, features| bundle.opinion(output, features))?
            .flatten())
    }

    fn tools_for(&mut self, bundle: &Arc<Bundle>) -> &mut Tools {
        // Sessions would keep the weights of a bundle that has been swapped out.
        self.0.retain(|tools| tools.bundle.strong_count() > 0);
        let known = self.0.iter().position(|tools| tools.bundle.as_ptr() == Arc::as_ptr(bundle));
        let index = known.unwrap_or_else(|| {
            self.0.push(Tools::new(bundle));
            self.0.len() - 1
        });
        &mut self.0[index]
    }
}

impl Tools {
    fn new(bundle: &Arc<Bundle>) -> Self {
        let steps = bundle.preprocessing();
        Self {
            bundle: Arc::downgrade(bundle),
            resizer: steps.resizer(),
            input: vec![0.0; 3 * steps.size().pixels()],
            sessions: [None, None, None],
        }
    }

    fn shrink(&mut self, file: &PictureFile) -> Result<Vec<u8>, Condition> {
        let picture = file.decode().map_err(|error| Condition::new(State::Unreadable, error))?;
        let mut rgb = vec![0; self.input.len()];
        self.resizer.resize(picture.frame(), &mut rgb);
        Ok(rgb)
    }

    /// `read` gets its output and its features. `None` where the bundle has no such network.
    fn infer<T>(
        &mut self,
        bundle: &Bundle,
        role: Role,
        rgb: &[u8],
        read: impl FnOnce(&[f32], &[f32]) -> T,
    ) -> Result<Option<T>, Condition> {
        let Some(member) = bundle.member(role) else { return Ok(None) };
        let failed = |error| Condition::new(State::Crashed, format_args!("{}.onnx failed: {error}", role.name()));
        guarded(|| {
            // A session that fails is not put back, so the next frame gets a fresh one.
            let kept = &mut self.sessions[role as usize];
            let mut session = kept.take().map_or_else(|| member.network.session(1), Ok).map_err(failed)?;
            member.normalise(rgb, &mut self.input);
            let (output, features) = session.run_with_features(&self.input, forewarn_kernels::seal::Check::Off).map_err(failed)?;
            let result = read(output, &features);
            *kept = Some(session);
            Ok(Some(result))
        })
    }
}
