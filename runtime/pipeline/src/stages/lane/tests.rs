use std::path::Path;
use std::sync::LazyLock;

use super::*;
use crate::{Bundle, Health, Reasons, ScoreKind, Timing};

const DEADLINE_MS: u64 = 100;

static JUDGE: LazyLock<Arc<Judge>> = LazyLock::new(|| {
    let bundle = Bundle::open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format1")).unwrap();
    Judge::new(bundle.into(), Timing::default()).into()
});

fn at(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Frame `n` is captured at `n` milliseconds.
fn sensed(frame: u64, live: bool) -> Sensed {
    let origin = Origin {
        camera: "front".into(),
        frame,
        file: None,
        stream_time: live.then_some(at(frame)),
        captured: at(frame),
        captured_unix: at(frame),
        deadline: live.then_some(at(DEADLINE_MS)),
    };
    Sensed {
        origin,
        judge: JUDGE.clone(),
        valid_for: None,
        rgb: Arc::default(),
        uncertainty: Some(0.0),
        reasons: Reasons::empty(),
        timings: Default::default(),
        has_modelnet: true,
    }
}

fn classify(lane: &mut Lane, frame: u64, now: u64) {
    for role in [Role::ModelNet, Role::Task] {
        lane.classified(frame, role, Ok(Opinion::new(&[20.0, 0.0, 0.0], ScoreKind::Logits)), at(0), at(now));
    }
}

/// The actions since the last call.
fn actions(lane: &mut Lane) -> String {
    let describe = |action| match action {
        Action::Classify { frame, role, .. } => format!("{} {frame}", role.name()),
        Action::Emit(Event::Early(early)) => format!("early {}", early.origin.frame),
        Action::Emit(Event::Verdict(verdict)) if verdict.reliable => format!("reliable {}", verdict.origin.frame),
        Action::Emit(Event::Verdict(verdict)) => {
            format!("{:?} {}", Vec::from_iter(verdict.reasons), verdict.origin.frame)
        }
        Action::Emit(Event::Health(Health { in_doubt: Some(frames), .. })) => {
            format!("{} to {} in doubt", frames.first, frames.last)
        }
        Action::Emit(Event::Health(health)) => format!("{:?}, {} dropped", health.state, health.dropped),
        Action::Emit(Event::Start(_)) => unreachable!(),
    };
    lane.actions.drain(..).map(describe).collect::<Vec<_>>().join("; ")
}

fn live_lane() -> Lane {
    let mut lane = Lane::new(Monitor::new("front".into(), true), Window::Threads(2), Inspector::new(true));
    lane.offer(sensed(0, true), at(0));
    assert_eq!(actions(&mut lane), "early 0; task 0; modelnet 0");
    lane
}

#[test]
fn a_replay_keeps_its_order_whichever_work_finishes_first() {
    let mut lane = Lane::new(Monitor::new("front".into(), false), Window::Frames(3), Inspector::new(true));
    (0..3).for_each(|frame| lane.reserve(sensed(frame, false).origin, at(0)));
    assert!(!lane.has_room());
    lane.sensed(2, Ok(sensed(2, false)), at(5));
    lane.sensed(1, Err(Condition::new(State::Unreadable, "")), at(5));
    assert_eq!(actions(&mut lane), "");
    lane.sensed(0, Ok(sensed(0, false)), at(5));
    assert_eq!(actions(&mut lane), "early 0; task 0; modelnet 0; early 2; task 2; modelnet 2");
    classify(&mut lane, 2, 6);
    assert_eq!(actions(&mut lane), "");
    classify(&mut lane, 0, 60_000);
    assert_eq!(actions(&mut lane), "reliable 0; Unreadable, 0 dropped; reliable 2");
    assert!(lane.is_idle());
}

#[test]
fn live_frames_are_announced_at_once_and_the_newest_wins() {
    let mut lane = live_lane();
    (1..4).for_each(|frame| lane.offer(sensed(frame, true), at(frame)));
    assert_eq!(actions(&mut lane), "early 1; early 2; early 3");
    classify(&mut lane, 0, 5);
    assert_eq!(actions(&mut lane), "Ok, 2 dropped; reliable 0; task 3; modelnet 3");
}

#[test]
fn a_hung_worker_is_reported_and_its_verdict_is_late() {
    let mut lane = live_lane();
    lane.tick(at(DEADLINE_MS));
    assert_eq!(actions(&mut lane), "");
    lane.tick(at(DEADLINE_MS + 1));
    assert_eq!(actions(&mut lane), "Late, 0 dropped");
    classify(&mut lane, 0, DEADLINE_MS + 1);
    lane.offer(sensed(200, true), at(200));
    classify(&mut lane, 200, 200 + DEADLINE_MS);
    assert_eq!(actions(&mut lane), "[Late] 0; early 200; task 200; modelnet 200; Ok, 0 dropped; reliable 200");
}

#[test]
fn no_reliable_verdict_follows_the_loss_of_its_camera() {
    let mut lane = live_lane();
    lane.lose(Condition::new(State::Lost, ""), 1, at(50));
    classify(&mut lane, 0, 60);
    lane.tick(at(1049));
    assert_eq!(actions(&mut lane), "Lost, 0 dropped; [CameraLost] 0");
    lane.tick(at(1050));
    assert_eq!(actions(&mut lane), "Lost, 0 dropped");
    lane.offer(sensed(2000, true), at(2000));
    classify(&mut lane, 2000, 2001);
    assert!(actions(&mut lane).ends_with("Ok, 0 dropped; reliable 2000"));
}

#[test]
fn a_crash_in_either_classifier_costs_the_frame_its_verdict() {
    let mut lane = live_lane();
    lane.classified(0, Role::ModelNet, Err(Condition::new(State::Crashed, "")), at(0), at(1));
    lane.classified(0, Role::Task, Ok(Opinion::new(&[20.0, 0.0, 0.0], ScoreKind::Logits)), at(0), at(2));
    assert_eq!(actions(&mut lane), "Crashed, 0 dropped");
    assert_eq!(lane.monitor.failures.count, 1);
}

#[test]
fn only_work_that_does_not_finish_is_stuck() {
    let mut lane = live_lane();
    lane.offer(sensed(4000, true), at(4000));
    assert_eq!(lane.stuck_for(at(5000)), at(5000), "frames that keep coming are no progress");
    classify(&mut lane, 0, 5000);
    assert_eq!(lane.stuck_for(at(5001)), at(1));
    classify(&mut lane, 4000, 5002);
    lane.reader = Reader::Reading { until: at(99_000), next_frame: 4001 };
    assert_eq!(lane.stuck_for(at(99_000)), at(0), "nor is a camera without frames any work");
}

#[test]
fn a_hung_sensornet_is_late_and_stuck() {
    let mut lane = Lane::new(Monitor::new("front".into(), true), Window::Threads(2), Inspector::new(true));
    lane.reader = Reader::Sensing { since: at(0), origin: sensed(0, true).origin };
    lane.tick(at(DEADLINE_MS + 1));
    assert_eq!((actions(&mut lane).as_str(), lane.stuck_for(at(700))), ("Late, 0 dropped", at(700)));
}

#[test]
fn a_hung_driver_loses_its_camera_long_before_it_is_stuck() {
    let mut lane = live_lane();
    lane.reader = Reader::Reading { until: at(100), next_frame: 1 };
    lane.tick(at(101) + READ_SLACK);
    classify(&mut lane, 0, 400);
    assert_eq!(actions(&mut lane), "Lost, 0 dropped; [CameraLost, Late] 0");
    assert_eq!([100, 107].map(|end| lane.stuck_for(at(end) + READ_LIMIT)), [at(0), at(7)]);
}

fn repair(unchecked_since: Option<u64>) -> Finding {
    let doubt = unchecked_since.map(|since| (JUDGE.bundle.task().weights.0.clone(), at(since)));
    Finding { detail: String::new(), is_restored: true, doubt }
}

#[test]
fn a_repair_costs_no_verdict_and_hides_no_other_fault() {
    let mut lane = live_lane();
    lane.found(&repair(None), at(1));
    classify(&mut lane, 0, 2);
    lane.lose(Condition::new(State::Lost, ""), 1, at(3));
    lane.found(&repair(None), at(4));
    let expected = "Corrupted; Ok; reliable 0; Lost; Corrupted; Lost";
    assert_eq!((actions(&mut lane).replace(", 0 dropped", ""), lane.monitor.repairs), (expected.into(), 2));
}

#[test]
fn damage_to_a_slice_names_the_verdicts_since_its_last_check_and_holds_back_the_next() {
    let mut lane = live_lane();
    classify(&mut lane, 0, 1);
    let judge = |lane: &mut Lane, frame| {
        lane.offer(sensed(frame, true), at(frame));
        classify(lane, frame, frame + 1);
        actions(lane).rsplit("; ").next().unwrap().to_owned()
    };
    assert_eq!([10, 20].map(|frame| judge(&mut lane, frame)), ["reliable 10", "reliable 20"]);
    lane.offer(sensed(30, true), at(30));
    lane.found(&repair(Some(5)), at(31));
    classify(&mut lane, 30, 32);
    assert_eq!(actions(&mut lane), "early 30; task 30; modelnet 30; 10 to 20 in doubt; Ok, 0 dropped; [Corrupted] 30");
    assert_eq!([40, 530].map(|frame| judge(&mut lane, frame)), ["[Unsettled] 40", "reliable 530"]);
}

#[test]
fn weights_that_cannot_be_restored_count_as_stuck_until_a_verdict_comes() {
    let mut lane = live_lane();
    for role in [Role::Task, Role::ModelNet] {
        lane.classified(0, role, Err(Condition::new(State::Corrupted, "")), at(0), at(10));
    }
    assert_eq!((actions(&mut lane).as_str(), lane.stuck_for(at(900))), ("Corrupted, 0 dropped", at(890)));
    lane.offer(sensed(1000, true), at(1000));
    classify(&mut lane, 1000, 1001);
    assert_eq!(lane.stuck_for(at(2000)), at(0));
}
