//! The work on a frame, and the networks' working memory for one thread that does it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use forewarn_board::{PictureFile, Resizer, Target, is_blank, monotonic_now};

use super::Judge;
use super::health::Condition;
use super::inspector::{Answer, Inspector, Kept};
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
    pub has_modelnet: bool,
}

impl Sensed {
    /// The networks that have yet to run.
    pub fn classifiers(&self) -> &'static [Role] {
        if self.has_modelnet { &[Role::Task, Role::ModelNet] } else { &[Role::Task] }
    }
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
pub(super) struct Workbench {
    tools: Vec<Tools>,
    pub inspector: Inspector,
}

struct Tools {
    bundle: Weak<Bundle>,
    resizer: Resizer,
    input: Vec<f32>,
    /// By role, made on first use.
    sessions: [Kept; 3],
}

impl Workbench {
    pub fn new(inspector: Inspector) -> Self {
        Self { tools: Vec::new(), inspector }
    }

    pub fn sense(&mut self, frame: Captured) -> Result<Sensed, Condition> {
        let Captured { origin, judge, valid_for, content } = frame;
        let (tools, inspector) = self.tools_for(&judge)?;
        let Shrunk { rgb, took: resize, frozen } = match content {
            Content::Resized(shrunk) => shrunk,
            Content::File(file) => {
                let (rgb, took) = timed(|| guarded(|| tools.shrink(&file)));
                inspector.hear(&mut tools.resizer);
                Shrunk { rgb: rgb?, took, frozen: false }
            }
            Content::Spoilt(fault) => return Err(fault),
        };
        let (answer, took) = timed(|| tools.infer(inspector, &judge, Role::SensorNet, &rgb));
        let uncertainty = answer?.map(|(output, _)| output[0]);
        let timings = Timings { resize, sensornet: uncertainty.map(|_| took), ..Timings::default() };
        let (early, has_modelnet) = inspector
            .consult(&judge, |terms, _| Ok((terms.rule.early(uncertainty), terms.member(Role::ModelNet).is_some())))?;
        let reasons =
            early | those_that_hold([(Reason::Blank, is_blank(&rgb, tools.resizer.size())), (Reason::Frozen, frozen)]);
        Ok(Sensed { origin, judge, valid_for, rgb: rgb.into(), uncertainty, reasons, timings, has_modelnet })
    }

    /// `None` where the classifier's output is not valid.
    pub fn classify(&mut self, judge: &Judge, role: Role, rgb: &[u8]) -> Result<Option<Opinion>, Condition> {
        let (tools, inspector) = self.tools_for(judge)?;
        let Some((output, features)) = tools.infer(inspector, judge, role, rgb)? else { return Ok(None) };
        inspector.consult(judge, |terms, check| terms.opinion(role, &output, &features, check))
    }

    fn tools_for(&mut self, judge: &Judge) -> Result<(&mut Tools, &mut Inspector), Condition> {
        // Sessions would keep the weights of a bundle that has been swapped out.
        self.tools.retain(|tools| tools.bundle.strong_count() > 0);
        let known = self.tools.iter().position(|tools| tools.bundle.as_ptr() == Arc::as_ptr(&judge.bundle));
        let index = known.unwrap_or(self.tools.len());
        if known.is_none() {
            self.tools.push(Tools::new(&judge.bundle, self.inspector.consult(judge, |terms, _| Ok(terms.target))?));
        }
        Ok((&mut self.tools[index], &mut self.inspector))
    }
}

impl Tools {
    fn new(bundle: &Arc<Bundle>, Target { size, fit }: Target) -> Self {
        Self {
            bundle: Arc::downgrade(bundle),
            resizer: Resizer::new(size, fit),
            input: vec![0.0; 3 * size.pixels()],
            sessions: [None, None, None],
        }
    }

    fn shrink(&mut self, file: &PictureFile) -> Result<Vec<u8>, Condition> {
        let picture = file.decode().map_err(|error| Condition::new(State::Unreadable, error))?;
        let mut rgb = vec![0; self.input.len()];
        self.resizer.resize(picture.frame(), &mut rgb);
        Ok(rgb)
    }

    /// `None` where the bundle has no such network.
    fn infer(
        &mut self,
        inspector: &mut Inspector,
        judge: &Judge,
        role: Role,
        rgb: &[u8],
    ) -> Result<Option<Answer>, Condition> {
        guarded(|| {
            let weights = inspector.consult(judge, |terms, _| {
                let member = terms.member(role).inspect(|member| member.normalise(rgb, &mut self.input));
                Ok(member.map(|member| member.weights.0.clone()))
            })?;
            let session = &mut self.sessions[role as usize];
            weights.map(|weights| inspector.infer(role, &weights, session, &self.input)).transpose()
        })
    }
}
