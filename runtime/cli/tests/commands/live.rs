//! A pipe declared live stands in for a camera. No test here needs anything to happen in time.

use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::support::*;

const ZOOM: usize = 16;
const LIVE: &str = "run --bundle bundle --json --source - --live --size 64x64 --format rgb --fps 0.001";
const NEVER: u32 = 600_000;

#[test]
fn a_good_source_has_a_heartbeat_until_it_is_stopped() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{LIVE} --deadline-ms {NEVER} --stall-ms {NEVER}"));
    run.feed(&Pic::CLEAR.rgb(ZOOM));
    let verdict = run.wait_for("event", "verdict");
    assert_eq!(json!([verdict["reliable"], verdict["valid_for_ms"]]), json!([true, 2.0 * f64::from(NEVER)]));
    let beats: Vec<_> = run.events().take(2).collect();
    assert_eq!(column(&beats, "state"), json!(["ok", "ok"]));
    run.interrupt();
    assert_eq!(run.events().last().unwrap()["state"], "ended");
    run.ends_quietly();
}

#[test]
fn a_stalled_source_is_lost_until_frames_come_again() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{LIVE} --deadline-ms {NEVER} --stall-ms 500"));
    run.feed(&Pic::CLEAR.rgb(ZOOM));
    run.wait_for("event", "verdict");
    for _heartbeat in 0..2 {
        assert_eq!(run.wait_for("state", "lost")["detail"], "standard input: no frame for 500 ms");
    }
    let recovered = (1..20).any(|serial| {
        run.feed(&Pic::numbered(serial).rgb(ZOOM));
        run.wait_for("event", "verdict")["reliable"] == true
    });
    assert!(recovered);
    run.feed(b"half a frame");
    run.end_input();
    assert_eq!(run.events().last().unwrap()["state"], "lost");
    assert_eq!(run.finish().0, Some(1));
}

#[test]
fn a_slow_consumer_gets_the_newest_state_and_the_count_of_what_it_missed() {
    let desk = Desk::calibrated();
    let mut run = desk.start(&format!("{LIVE} --deadline-ms 200 --stall-ms {NEVER}"));
    for serial in 0..250 {
        run.feed(&Pic::numbered(serial).rgb(ZOOM));
    }
    run.end_input();
    thread::sleep(Duration::from_millis(300));
    let events: Vec<_> = run.events().collect();
    let (verdicts, last) = (only("verdict", &events), events.last().unwrap());
    assert!(events.len() < 30, "a backlog of {} events", events.len());
    assert_eq!(json!([verdicts.last().unwrap()["frame"], last["state"]]), json!([249, "ended"]));
    assert_eq!(last["dropped"], 250 - verdicts.len());
    for verdict in verdicts {
        let waited = number(&verdict["latency_ms"]);
        assert!(verdict["reliable"] == (waited < 200.0) || waited == 200.0, "{verdict}");
    }
    assert_eq!(run.finish().0, Some(0));
}
