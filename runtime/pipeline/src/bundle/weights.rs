//! A loaded network that all its users keep sound together, and the way back to its file.

use std::time::Duration;

use forewarn_board::monotonic_now;
use forewarn_kernels::seal::Check;
use forewarn_onnx::Network;
use parking_lot::Mutex;

use super::original::Original;

pub(crate) struct Weights(Mutex<State>);

struct State {
    network: Network,
    original: Original,
    with_features: bool,
    turns: usize,
    generation: usize,
    /// For each slice, a time at which it was sound.
    sound_at: Vec<Duration>,
}

/// One inference's share of the checking.
pub(crate) struct Turn {
    slice: usize,
    slices: usize,
    began: Duration,
    /// How often the network has been given up, to be loaded afresh. A session is good for one generation.
    pub generation: usize,
    /// When all slices were last known to be sound. `None` where there is one, so that damage never outlives a turn.
    pub unchecked_since: Option<Duration>,
}

pub(crate) enum Restored {
    /// From parity. There may have been none to restore.
    Bits(u32),
    FromFile,
}

impl Turn {
    pub fn check(&self) -> Check {
        Check::Slice { index: self.slice, of: self.slices }
    }
}

impl State {
    fn turn(&self) -> Turn {
        let slices = self.sound_at.len();
        let unchecked_since = self.sound_at.iter().min().copied().filter(|_| slices > 1);
        Turn {
            slice: self.turns % slices,
            slices,
            began: monotonic_now(),
            generation: self.generation,
            unchecked_since,
        }
    }
}

fn parse(bytes: &[u8], with_features: bool) -> Result<Network, String> {
    let parse = if with_features { Network::with_features } else { Network::from_bytes };
    parse(bytes).map_err(|error| error.to_string())
}

impl Weights {
    /// `bytes` have just been read from `original`.
    pub(super) fn new(original: Original, bytes: &[u8], with_features: bool) -> Result<Self, String> {
        let network = parse(bytes, with_features)?;
        let sound_at = vec![monotonic_now(); network.slices()];
        Ok(Self(Mutex::new(State { network, original, with_features, turns: 0, generation: 0, sound_at })))
    }

    /// Takes `original` for its own if that holds the same network, since its old file may be damaged by now.
    pub(super) fn adopt(&self, original: Original, with_features: bool) -> Result<(), Original> {
        let mut state = self.0.lock();
        if (&state.original.sha256, state.with_features) != (&original.sha256, with_features) {
            return Err(original);
        }
        state.original = original;
        Ok(())
    }

    pub fn network(&self) -> Network {
        self.0.lock().network.clone()
    }

    /// The slices take turns, whichever thread or camera asks.
    pub fn next_turn(&self) -> Turn {
        let mut state = self.0.lock();
        state.turns = state.turns.wrapping_add(1);
        state.turn()
    }

    /// The present turn, which stays the present one.
    pub fn standing(&self) -> Turn {
        self.0.lock().turn()
    }

    pub fn pass(&self, turn: &Turn) {
        self.0.lock().sound_at[turn.slice] = turn.began;
    }

    /// Checks all of it, and makes it sound. With `reload`, or where parity is not enough, it is loaded afresh.
    pub fn restore(&self, reload: bool) -> Result<Restored, String> {
        let (mut state, began) = (self.0.lock(), monotonic_now());
        let restored = match state.network.scrub().filter(|_| !reload) {
            Some(bits) => Restored::Bits(bits),
            None => {
                state.generation += 1;
                state.network = parse(&state.original.read()?, state.with_features)?;
                Restored::FromFile
            }
        };
        state.sound_at.fill(began);
        Ok(restored)
    }
}
