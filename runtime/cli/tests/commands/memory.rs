//! The binary as it is shipped, with bits flipped from outside through `/proc`.

use serde_json::json;

use crate::support::*;

#[test]
fn the_start_says_what_is_checked() {
    let desk = Desk::calibrated();
    // Each of the three networks is one layer in float, but the task net is cut in two at its features.
    desk.picture("one", Pic::CLEAR);
    desk.write("off.toml", "bundle = 'bundle'\ncheck_memory = false");
    for (options, checked_every) in
        [("", json!(1)), ("--no-memory-check", json!(null)), ("--config off.toml", json!(null))]
    {
        let (events, log) = desk.exits(0, &format!("run --bundle bundle --json --source one.ppm {options}"));
        let in_force = &json_lines(&events)[0]["bundles"]["one.ppm"];
        assert_eq!([&in_force["checked_every"], &in_force["unchecked_layers"]], [&checked_every, &json!(4)]);
        assert!(log.contains(UNCHECKED), "{log}");
    }
    assert!(desk.exits(0, "inspect bundle").0.contains("but NOT the layers in float (4)"));
}

/// An emulator's `/proc` describes the emulator.
#[cfg(target_arch = "x86_64")]
mod from_outside {
    use std::fs::{self, File};
    use std::os::unix::fs::FileExt;

    use super::*;

    /// Two neighbours in a normalising table. The first is what a clear picture's red becomes.
    const SOUND: [f32; 2] = [250.0 / 255.0, 251.0 / 255.0];
    const FLIPPED: [f32; 2] = [-SOUND[0], SOUND[1]];

    fn holds(bytes: &[u8], values: [f32; 2]) -> bool {
        bytes == values.map(f32::to_ne_bytes).as_flattened()
    }

    /// The memory of a process, and where its heap holds `SOUND`.
    fn search(process: u32) -> (File, Vec<u64>) {
        let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
        let memory = File::options().read(true).write(true).open(format!("/proc/{process}/mem")).unwrap();
        let mut found = Vec::new();
        for line in maps.lines().filter(|line| line.ends_with("[heap]")) {
            let [start, end] =
                [0, 1].map(|at| u64::from_str_radix(line.split(['-', ' ']).nth(at).unwrap(), 16).unwrap());
            let mut heap = vec![0; (end - start) as usize];
            memory.read_exact_at(&mut heap, start).unwrap();
            found.extend((start..).zip(heap.windows(8)).filter(|(_, bytes)| holds(bytes, SOUND)).map(|(at, _)| at));
        }
        (memory, found)
    }

    /// Leaves alone what has been repaired, or was free and has been put to another use.
    fn replace(memory: &File, address: u64, old: [f32; 2], new: [f32; 2]) {
        let mut bytes = [0; 8];
        memory.read_exact_at(&mut bytes, address).unwrap();
        if holds(&bytes, old) {
            memory.write_all_at(&new[0].to_ne_bytes(), address).unwrap();
        }
    }

    #[test]
    fn a_flipped_table_changes_the_label_only_without_the_check() {
        let desk = Desk::calibrated();
        let with_each_flipped = |options: &str| {
            let mut run =
                desk.start(&format!("run --bundle bundle --json --source - --size 4x4 --format rgb {options}"));
            run.feed(&Pic::numbered(0).rgb(1));
            let mut verdicts = vec![run.wait_for("event", "verdict")];
            let (memory, addresses) = search(run.id());
            for address in addresses {
                replace(&memory, address, SOUND, FLIPPED);
                run.feed(&Pic::numbered(verdicts.len()).rgb(1));
                verdicts.push(run.wait_for("event", "verdict"));
                replace(&memory, address, FLIPPED, SOUND);
            }
            run.end_input();
            let repairs = run.wait_for("state", "ended")["repairs"].clone();
            run.ends_quietly();
            (verdicts.iter().filter(|verdict| verdict["label"] != "red").count(), repairs)
        };
        // Each of three networks has a table for each colour. The label comes from the task net's red.
        assert_eq!(with_each_flipped(""), (0, json!(9)));
        assert_eq!(with_each_flipped("--no-memory-check"), (1, json!(0)));
    }
}
