//! In a network that is checked whole, flips are found, told and put right, and change no answer.

use std::fs;
use std::sync::Arc;

use forewarn_kernels::seal::Regions;
use forewarn_pipeline::{Bundle, Judge, Settings};

use crate::bundles::{Desk, every_kernel, fully_connected, shipped};
use crate::rig::{Bit, Log, camera, invert, judge, memory, one_by_one, random_bits};

/// One flip before each frame, anywhere in what is checked: weights, scales, pointers and the checksums themselves.
fn survives(judge: &Arc<Judge>, desk: &Desk, flips: usize) {
    let (pictures, regions) = (desk.pictures(flips), memory(judge, Regions::checked));
    let snapshot = || Vec::from_iter(regions.iter().cloned().flatten().map(|address| Bit { address, mask: 0 }.byte()));
    let (expected, before) = (Log::one_by_one(judge, &pictures, |_| ()).answers(), snapshot());
    let bits = random_bits(&regions, flips, 7);
    let log = Log::one_by_one(judge, &pictures, move |frame| bits.get(frame).copied().into_iter().for_each(Bit::flip));

    let damage = log.damage();
    assert_eq!(Vec::from_iter(damage.iter().map(|health| health.repairs)), Vec::from_iter(1..=flips as u64));
    assert!(damage.iter().all(|health| health.detail.starts_with("a bit of") && health.in_doubt.is_none()));
    assert!(expected.len() == 2 * flips && log.answers() == expected);
    assert!(snapshot() == before);
}

#[test]
fn a_thousand_flips_in_the_built_in_bundle_are_repaired_and_change_no_answer() {
    // An emulator would take five minutes.
    let flips = if cfg!(target_arch = "aarch64") { 20 } else { 1000 };
    survives(&judge(Bundle::open(&shipped().join("cifar10")).unwrap()), &Desk::new(), flips);
}

#[test]
fn a_thousand_flips_in_every_kind_of_kernel_are_repaired_and_change_no_answer() {
    let desk = Desk::with_bundle(every_kernel());
    survives(&judge(desk.open()), &desk, 1000);
}

#[test]
fn without_the_check_the_same_flips_change_answers() {
    let desk = Desk::with_bundle(every_kernel());
    let (judge, pictures, mut settings) = (judge(desk.open()), desk.pictures(100), one_by_one());
    settings.check_memory = false;
    let expected = Log::one_by_one(&judge, &pictures, |_| ()).answers();
    let bits = random_bits(&judge.bundle().task().network().regions().numbers(), 101, 7);
    let log = Log::of(&judge, &settings, [camera("front", &pictures, move |frame| bits[frame].flip())]);
    assert!(log.answers() != expected && log.damage().is_empty());
}

#[test]
fn flips_amid_the_work_of_several_threads_change_no_answer() {
    let desk = Desk::with_bundle(every_kernel());
    let (judge, pictures) = (judge(desk.open()), desk.pictures(600));
    let expected = Log::one_by_one(&judge, &pictures, |_| ()).answers();
    // If the network is loaded again, the bits must not be freed.
    let network = judge.bundle().task().network();
    let bits = random_bits(&network.regions().numbers(), 61, 8);
    let flipping = camera("front", &pictures, move |frame| {
        if frame % 10 == 5 {
            bits[frame / 10].flip();
        }
    });
    let log = Log::of(&judge, &Settings::new(3), [flipping]);
    assert!(log.answers() == expected && log.damage().len() > 10);
}

/// Returns what, before frame 1, damages more of the task net than its parity can restore.
fn wrecker(judge: &Judge) -> impl FnMut(usize) + use<> {
    let weights = judge.bundle().task().network().regions().numbers();
    move |frame| invert(if frame == 1 { &weights } else { &[] })
}

#[test]
fn heavy_damage_is_repaired_from_the_file_even_if_another_has_taken_its_name() {
    let desk = Desk::with_bundle(every_kernel());
    let (judge, pictures) = (judge(desk.open()), desk.pictures(3));
    let expected = Log::one_by_one(&judge, &pictures, |_| ()).answers();
    fs::write(desk.path("other.onnx"), fully_connected()).unwrap();
    fs::rename(desk.path("other.onnx"), desk.path("bundle/task.onnx")).unwrap();
    let log = Log::one_by_one(&judge, &pictures, wrecker(&judge));
    let [damage] = &log.damage()[..] else { panic!("{:?}", log.damage()) };
    assert_eq!(damage.detail, "task.onnx was damaged in memory, and has been loaded again");
    assert_eq!(log.answers(), expected);
}

#[test]
fn with_the_file_damaged_too_no_verdict_goes_out_until_a_reload() {
    let desk = Desk::with_bundle(every_kernel());
    let (first, pictures, task) = (judge(desk.open()), desk.pictures(3), desk.path("bundle/task.onnx"));
    let expected = Log::one_by_one(&first, &pictures, |_| ()).answers();
    fs::write(&task, fully_connected()).unwrap();
    let log = Log::one_by_one(&first, &pictures, wrecker(&first));
    assert_eq!(log.verdicts().len(), 1);
    assert_eq!(Vec::from_iter(log.damage().iter().map(|it| (it.frame, it.repairs))), [(Some(1), 0), (Some(2), 0)]);
    assert!(log.damage()[0].detail.contains("its checksum is not the one in bundle.toml"));

    fs::rename(desk.path("task.onnx"), &task).unwrap();
    let second = judge(Bundle::reopen(&desk.path("bundle"), &[first.bundle().clone()]).unwrap());
    assert_eq!(Log::one_by_one(&second, &pictures, |_| ()).answers(), expected);
}
