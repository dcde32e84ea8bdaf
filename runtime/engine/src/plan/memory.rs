//! Gives each buffer a slot of memory, which another takes over once it is no longer read.

use forewarn_kernels::{SLACK, Steps, constant};

use crate::graph::Storage;
use crate::node::Lane;

/// Where a tensor lies while a network runs.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub slot: usize,
    pub offset: usize,
    pub steps: Steps,
}
constant!(copies: Address);

/// The steps of rows of `columns` pixels that hold `width` bytes.
pub(super) fn steps(columns: usize, width: usize) -> Steps {
    // Kernels walk along pixels; at a multiple of two cache lines they would use a fraction of the cache's sets.
    let pixel = if width.is_multiple_of(128) { width + 16 } else { width };
    Steps { row: columns * pixel, pixel }
}

pub(super) struct Memory<'a> {
    storage: &'a Storage,
    /// By buffer.
    slot_of: Vec<Option<usize>>,
    last_use: Vec<usize>,
    /// Each slot's size, and the last step that uses what it holds now.
    slots: Vec<(usize, usize)>,
}

impl<'a> Memory<'a> {
    /// `uses` gives each step's number with each lane that it reads or writes, in order.
    pub fn new(storage: &'a Storage, uses: impl Iterator<Item = (usize, Lane)>) -> Self {
        let mut last_use = vec![0; storage.buffers.len()];
        uses.for_each(|(step, lane)| last_use[storage.place(lane).buffer] = step);
        Self { storage, slot_of: vec![None; last_use.len()], last_use, slots: Vec::new() }
    }

    /// Must be called in the order of the steps.
    pub fn address(&mut self, step: usize, lane: Lane) -> Address {
        let (place, [rows, columns]) = (self.storage.place(lane), self.storage.nodes[lane.node].size);
        let steps = steps(columns, self.storage.buffers[place.buffer].width);
        let slot = *self.slot_of[place.buffer].get_or_insert_with(|| {
            let bytes = rows * steps.row + SLACK;
            let free = self.slots.iter().enumerate().filter(|(_, (_, last_use))| *last_use < step);
            let closest = free.min_by_key(|(_, (size, _))| (bytes.saturating_sub(*size), *size));
            let (slot, size) = closest.map_or((self.slots.len(), 0), |(slot, &(size, _))| (slot, size));
            self.slots.resize(self.slots.len().max(slot + 1), (0, 0));
            self.slots[slot] = (size.max(bytes), self.last_use[place.buffer]);
            slot
        });
        Address { slot, offset: place.offset, steps }
    }

    pub fn slot_sizes(&self) -> Vec<usize> {
        self.slots.iter().map(|&(size, _)| size).collect()
    }
}
