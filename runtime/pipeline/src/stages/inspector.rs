//! Doing work again until it has been done with sound constants, and noting what had to be restored for that.

use std::sync::Arc;
use std::time::Duration;

use forewarn_board::Resizer;
use forewarn_kernels::seal::{Check, Damage};
use forewarn_onnx::Session;

use super::health::Condition;
use super::judge::{Judge, Terms};
use crate::bundle::{Restored, Turn, Weights};
use crate::{Role, State};

/// Work that has found damage so often has met a bit that is stuck.
const ATTEMPTS: usize = 4;

/// A network's output and its features.
pub(super) type Answer = (Vec<f32>, Vec<f32>);

/// A session between two inferences, and the generation of the network that it runs.
pub(super) type Kept = Option<(Session, usize)>;

/// Damage that a camera is to be told of.
#[derive(Clone)]
pub(super) struct Finding {
    pub detail: String,
    pub is_restored: bool,
    /// A network that may have given answers while it was damaged, and since when.
    pub doubt: Option<(Arc<Weights>, Duration)>,
}

pub(super) struct Inspector {
    /// Whole, or off.
    check: Check,
    pub findings: Vec<Finding>,
}

impl Inspector {
    pub fn new(is_on: bool) -> Self {
        Self { check: if is_on { Check::WHOLE } else { Check::Off }, findings: Vec::new() }
    }

    /// What `work` makes of a judge's terms. It is given the check for those that have seals of their own.
    pub fn consult<R>(
        &mut self,
        judge: &Judge,
        mut work: impl FnMut(&Terms, Check) -> Result<R, Damage>,
    ) -> Result<R, Condition> {
        let mut attempts = 0;
        while attempts < ATTEMPTS {
            match judge.terms.try_read(self.check, |terms| work(terms, self.check)) {
                Ok(result) => return Ok(result),
                Err(Damage::Overtaken) => continue,
                Err(Damage::Mended { bits }) => self.restored(in_memory("the bundle's tables", bits)),
                Err(Damage::Ruined) => break,
            }
            attempts += 1;
        }
        Err(Condition::new(State::Corrupted, "the bundle's tables are damaged in memory; reload or restart forewarn"))
    }

    /// A session that fails is not put back in `kept`, so the next is a fresh one.
    pub fn infer(
        &mut self,
        role: Role,
        weights: &Arc<Weights>,
        kept: &mut Kept,
        input: &[f32],
    ) -> Result<Answer, Condition> {
        let failed = |error| Condition::new(State::Crashed, format_args!("{} failed: {error}", role.file_name()));
        let (turn, is_on) = (weights.next_turn(), self.check != Check::Off);
        // A network that another thread has given up would still pass the checks of its sound slices.
        let mut old = kept.take().filter(|&(_, generation)| generation == turn.generation).map(|(session, _)| session);
        // A new session is as large as the network says.
        if old.is_none() && is_on {
            self.restore(role, weights, &turn, None, false)?;
        }
        let mut attempts = 0;
        while attempts < ATTEMPTS {
            let mut session = old.take().map_or_else(|| weights.network().session(1), Ok).map_err(failed)?;
            let found = match session.run_with_features(input, if is_on { turn.check() } else { Check::Off }) {
                Ok((output, features)) => {
                    let output = output.to_vec();
                    weights.pass(&turn);
                    *kept = Some((session, turn.generation));
                    return Ok((output, features));
                }
                Err(error) => match error.damage().ok_or_else(|| failed(error))? {
                    Damage::Overtaken => continue,
                    Damage::Mended { bits } => Some(bits),
                    Damage::Ruined => None,
                },
            };
            attempts += 1;
            self.restore(role, weights, &turn, found, attempts == ATTEMPTS - 1)?;
        }
        Err(beyond_repair(role, "its bits keep flipping; test this board's memory"))
    }

    /// Checks all of the networks that are checked in slices, whose last verdicts no later frame may vouch for.
    pub fn sweep(&mut self, judge: &Judge) {
        for member in judge.bundle.members() {
            let (role, weights) = (member.role, &member.weights.0);
            if self.check != Check::Off && member.network().slices() > 1 {
                _ = self.restore(role, weights, &weights.standing(), None, false);
            }
        }
    }

    /// Takes in what a resizer has found by itself.
    pub fn hear(&mut self, resizer: &mut Resizer) {
        if resizer.take_restored() {
            self.restored("the tables for resizing were damaged in memory, and have been made again".into());
        }
    }

    fn restored(&mut self, detail: String) {
        self.findings.push(Finding { detail, is_restored: true, doubt: None });
    }

    /// `mended` are the bits that were put right where damage was found.
    fn restore(
        &mut self,
        role: Role,
        weights: &Arc<Weights>,
        turn: &Turn,
        mended: Option<u32>,
        reload: bool,
    ) -> Result<(), Condition> {
        let name = role.file_name();
        let outcome = match (weights.restore(reload), mended) {
            (Ok(Restored::Bits(0)), None) => return Ok(()),
            (Ok(Restored::Bits(more)), _) => Ok(in_memory(&name, mended.unwrap_or(0) + more)),
            (Ok(Restored::FromFile), _) => Ok(format!("{name} was damaged in memory, and has been loaded again")),
            (Err(cause), _) => Err(beyond_repair(role, &cause)),
        };
        self.findings.push(Finding {
            detail: outcome.clone().unwrap_or_else(|fault| fault.detail),
            is_restored: outcome.is_ok(),
            doubt: turn.unchecked_since.map(|since| (weights.clone(), since)),
        });
        outcome.map(drop)
    }
}

fn in_memory(what: &str, bits: u32) -> String {
    match bits {
        0 => format!("{what} failed a check in memory, and passed the next"),
        1 => format!("a bit of {what} flipped in memory, and has been restored"),
        _ => format!("{bits} bits of {what} flipped in memory, and have been restored"),
    }
}

fn beyond_repair(role: Role, cause: &str) -> Condition {
    Condition::new(
        State::Corrupted,
        format!("{} is damaged in memory, and cannot be loaded again: {cause}", role.file_name()),
    )
}
