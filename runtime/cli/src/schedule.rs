//! On which CPUs the daemon runs, and how urgently. Linux sets both for one thread, and its later threads inherit them.

use std::io;

use anyhow::{Result, anyhow, ensure};

use crate::roster::Given;

#[derive(Clone, Default, PartialEq)]
pub struct Schedule {
    pub threads: Option<usize>,
    pub cpus: Option<Given<Vec<usize>>>,
    pub nice: Option<Given<i32>>,
}

impl Schedule {
    pub const LAST_CPU: i64 = libc::CPU_SETSIZE as i64 - 1;

    pub fn pin(&self) -> Result<()> {
        let Some(given) = &self.cpus else { return Ok(()) };
        given.try_with(|cpus| {
            ensure!(!cpus.is_empty(), "`cpus` is empty; list some, or leave it out");
            // The kernel passes over CPUs that it does not have, unless that is all of them.
            let granted = set_affinity(cpus);
            let missing: Vec<_> = cpus.iter().filter(|cpu| !granted.contains(cpu)).collect();
            ensure!(missing.is_empty(), "`cpus`: this process may not use {missing:?}; `lscpu` lists them, from 0");
            Ok(())
        })
    }

    pub fn prioritise(&self) -> Result<()> {
        let Some(given) = &self.nice else { return Ok(()) };
        let advice = "raise the limit (`ulimit -e`, or LimitNICE= in a unit), or leave it out";
        given.try_with(|&nice| set_nice(nice).map_err(|error| anyhow!("`nice`: {error}; {advice}")))
    }
}

/// Returns those of `cpus` that were granted.
#[expect(unsafe_code)]
fn set_affinity(cpus: &[usize]) -> Vec<usize> {
    // SAFETY: a set is plain bits, all zero when empty, and the kernel is given its true size. Indices are checked.
    unsafe {
        let (mut set, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
        cpus.iter().for_each(|&cpu| libc::CPU_SET(cpu, &mut set));
        let is_set = libc::sched_setaffinity(0, size, &set) == 0 && libc::sched_getaffinity(0, size, &mut set) == 0;
        cpus.iter().copied().filter(|&cpu| is_set && libc::CPU_ISSET(cpu, &set)).collect()
    }
}

#[expect(unsafe_code)]
fn set_nice(nice: i32) -> io::Result<()> {
    // SAFETY: it takes only numbers.
    let status = unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice) };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
