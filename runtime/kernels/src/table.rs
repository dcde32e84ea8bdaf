//! Any function of one value, the same for all channels: hard-swish, SiLU, sigmoid and their kind.

use crate::GROUP;
use crate::constant;
use crate::cpu::{Cpu, Isa};
use crate::layout::{Output, Scan, Steps};

pub struct Table {
    cpu: Cpu,
    scan: Scan,
    channels: usize,
    /// Indexed by the input's bits.
    entries: [i8; 256],
}
constant!(Table { entries; cpu, scan, channels });

impl Table {
    pub fn new(cpu: Cpu, steps: Steps, channels: usize, function: impl Fn(i8) -> i8) -> Self {
        assert!(channels.is_multiple_of(GROUP), "channels come in whole groups");
        Self { cpu, scan: Scan::points(steps), channels, entries: std::array::from_fn(|bits| function(bits as i8)) }
    }

    pub fn run(&self, input: &[i8], output: Output) {
        output.check(self.channels);
        self.scan.check(input, self.channels, &output);
        output.map_bytes(input, self.scan.steps, self.channels, |from, to| self.look_up(from, to));
    }

    fn look_up(&self, from: &[i8], to: &mut [i8]) {
        match self.cpu.0 {
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => crate::neon::look_up(&self.entries, from, to),
            // SAFETY: a `Cpu` has its instruction set.
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => unsafe { crate::x86::look_up(&self.entries, from, to) },
            _ => to.iter_mut().zip(from).for_each(|(to, &from)| *to = self.entries[usize::from(from as u8)]),
        }
    }
}
