use std::ffi::c_int;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

/// How often a flag is looked at.
pub const POLL: Duration = Duration::from_millis(50);
/// With [`POLL`] and the kernel's tidying up, under a second.
const LAST_WORDS: Duration = Duration::from_millis(750);

/// From now on Ctrl-C and `SIGTERM` set this flag, and no longer end the program.
pub fn stop_flag() -> io::Result<Arc<AtomicBool>> {
    flag(&[SIGINT, SIGTERM])
}

pub fn reload_flag() -> io::Result<Arc<AtomicBool>> {
    flag(&[SIGHUP])
}

/// Ends the process within a second of `stop` being set, whatever its other threads are caught in.
pub fn enforce(stop: Arc<AtomicBool>) -> io::Result<()> {
    let wait = move || {
        while !stop.load(Ordering::Relaxed) {
            thread::sleep(POLL);
        }
        thread::sleep(LAST_WORDS);
        signal_hook::low_level::exit(0)
    };
    thread::Builder::new().name("stop".into()).spawn(wait).map(drop)
}

fn flag(signals: &[c_int]) -> io::Result<Arc<AtomicBool>> {
    let flag = Arc::new(AtomicBool::new(false));
    for &signal in signals {
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}
