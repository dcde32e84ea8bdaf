//! In a network that is checked in slices, no verdict that damage has changed goes unnamed.

use std::fs;
use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Barrier};

use forewarn_board::PictureFile;
use forewarn_pipeline::{Frames, Judge, Pipeline, Reason, Settings, Verdict};

use crate::bundles::{Desk, fully_connected};
use crate::rig::{Bit, Log, answer, camera, invert, judge, one_by_one, random_bits};

/// How many verdicts differ from those `expected`. Each of them must have been called into doubt.
fn changed_and_owned_up_to(log: &Log, expected: &[Verdict]) -> usize {
    let doubts: Vec<_> = log.damage().iter().filter_map(|health| health.in_doubt).collect();
    let mut changed = 0;
    for (mut verdict, expected) in log.verdicts().into_iter().zip(expected) {
        verdict.reasons -= Reason::Corrupted;
        if answer(&verdict) != answer(expected) {
            let frame = verdict.origin.frame;
            assert!(doubts.iter().any(|it| (it.first..=it.last).contains(&frame)), "{frame} is not in {doubts:?}");
            changed += 1;
        }
    }
    changed
}

#[test]
fn every_changed_verdict_is_called_into_doubt() {
    let desk = Desk::with_bundle(fully_connected());
    let (judge, slices) = (judge(desk.open()), desk.open().slices());
    assert!(slices > 2);
    let (flips, spacing) = (40, slices + 1);
    // The last flip comes just before the last frame.
    let pictures = desk.pictures((flips - 1) * spacing + 1);
    let expected = Log::one_by_one(&judge, &pictures, |_| ()).verdicts();
    let bits = random_bits(&judge.bundle().task().network().regions().numbers(), flips, 9);
    let log = Log::one_by_one(&judge, &pictures, move |frame| {
        if frame % spacing == 0 {
            Bit { mask: 0x80, ..bits[frame / spacing] }.flip();
        }
    });

    assert_eq!((log.damage().len(), log.verdicts().len()), (flips, pictures.len()));
    let mut doubts = log.damage().into_iter().filter_map(|health| health.in_doubt);
    assert!(doubts.all(|Frames { first, last }| last - first < slices as u64));
    assert!(changed_and_owned_up_to(&log, &expected) > 0);
}

/// Three workers take turns. Before frame 50 the task net loses its parity, and a part of one slice.
fn after_ruin(judge: &Arc<Judge>, pictures: &[PictureFile]) -> Log {
    let regions = judge.bundle().task().network().regions();
    let weights = regions.numbers().into_iter().max_by_key(Range::len).unwrap();
    let mut wrecked = regions.spare();
    wrecked.push(weights.start..weights.start + 4096);
    let mut settings = Settings::new(3);
    settings.replay_window = 1;
    Log::of(
        judge,
        &settings,
        [camera("front", pictures, move |frame| invert(if frame == 50 { &wrecked } else { &[] }))],
    )
}

#[test]
fn no_worker_goes_on_with_a_network_that_another_has_loaded_again() {
    let desk = Desk::with_bundle(fully_connected());
    let (judge, pictures) = (judge(desk.open()), desk.pictures(100));
    let expected = Log::one_by_one(&judge, &pictures, |_| ()).verdicts();
    let log = after_ruin(&judge, &pictures);
    assert_eq!((log.damage().len(), log.verdicts().len()), (1, 100));
    changed_and_owned_up_to(&log, &expected);
}

#[test]
fn no_worker_goes_on_with_a_network_that_another_has_found_beyond_repair() {
    let desk = Desk::with_bundle(fully_connected());
    let judge = judge(desk.open());
    fs::write(desk.path("bundle/task.onnx"), "").unwrap();
    let log = after_ruin(&judge, &desk.pictures(100));
    let first_lost = log.damage().iter().find_map(|health| health.frame).unwrap();
    assert_eq!(log.verdicts().len() as u64, first_lost);
}

#[test]
fn a_reload_checks_what_it_retires_and_tells_every_camera_that_used_it() {
    let desk = Desk::with_bundle(fully_connected());
    let (old, new) = (judge(desk.open()), judge(desk.open()));
    let (log, stop, settings, pause) =
        (Log::default(), AtomicBool::new(false), one_by_one(), Arc::new(Barrier::new(3)));
    let cameras = ["front", "rear"].map(|name| {
        let pause = pause.clone();
        let before = move |frame| (0..if frame == 1 { 2 } else { 0 }).for_each(|_| _ = pause.wait());
        (camera(name, &desk.pictures(2), before), old.clone())
    });
    let pipeline = Pipeline::new(cameras.into(), &settings, &log, &stop).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| pipeline.run(|_| ()).unwrap());
        pause.wait();
        random_bits(&old.bundle().task().network().regions().numbers(), 1, 1)[0].flip();
        pipeline.swap(|_| Some(new.clone()));
        pause.wait();
    });
    let told = Vec::from_iter(log.damage().into_iter().map(|health| (health.camera, health.in_doubt)));
    assert_eq!(told, ["front", "rear"].map(|name| (name.into(), Some(Frames { first: 0, last: 0 }))));
}
