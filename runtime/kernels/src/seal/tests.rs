use std::sync::{Mutex, MutexGuard, PoisonError};

use super::*;
use crate::constant;

struct Layer {
    weights: Vec<i8>,
    offsets: Option<Box<[usize; 3]>>,
    scale: f32,
    clamps: bool,
}
constant!(Layer { weights, offsets; scale, clamps });

/// One test's mending would overtake another's reading.
fn layer(weights: usize) -> (Sealed<Layer>, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let weights = (0..weights).map(|at| (at * at / 7) as i8).collect();
    let layer = Layer { weights, offsets: Some([4, 5, 6].into()), scale: 0.5, clamps: true };
    (Sealed::new(layer), TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

fn answer(layer: &Layer) -> (Vec<i8>, Option<[usize; 3]>, f32, bool) {
    (layer.weights.clone(), layer.offsets.as_deref().copied(), layer.scale, layer.clamps)
}

fn flip(address: usize, mask: u8) {
    let byte = std::ptr::with_exposed_provenance_mut::<u8>(address);
    unsafe { byte.write_volatile(byte.read_volatile() ^ mask) }
}

#[test]
fn every_bit_of_a_value_and_of_its_checksums_is_found_and_restored() {
    let (layer, _turn) = layer(100);
    let expected = answer(&layer);
    for (address, bit) in
        Regions::of(&layer).checked().into_iter().flatten().flat_map(|at| (0..8).map(move |bit| (at, bit)))
    {
        flip(address, 1 << bit);
        assert_eq!(layer.read(Check::WHOLE, answer), Err(Damage::Mended { bits: 1 }));
        assert_eq!(layer.read(Check::WHOLE, answer).as_ref(), Ok(&expected));
    }
}

#[test]
fn a_flip_during_the_work_spoils_its_result_whoever_mends_it() {
    let (layer, _turn) = layer(100);
    let hit = |layer: &Layer| flip(layer.weights.as_ptr().addr(), 4);
    assert_eq!(layer.read(Check::WHOLE, hit), Err(Damage::Mended { bits: 1 }));
    let mended_by_another = |value: &Layer| {
        hit(value);
        std::thread::scope(|scope| scope.spawn(|| assert_eq!(layer.scrub(), Some(1))).join().unwrap());
    };
    assert_eq!(layer.read(Check::WHOLE, mended_by_another), Err(Damage::Overtaken));
}

#[test]
fn each_flip_lies_in_exactly_one_slice() {
    let (layer, _turn) = layer(50_000);
    for address in layer.weights.iter().step_by(1000).map(|weight| std::ptr::from_ref(weight).addr()) {
        let finds = |&index: &usize| {
            flip(address, 1);
            let found = layer.read(Check::Slice { index, of: 5 }, |_| ()).is_err();
            layer.scrub();
            found
        };
        assert_eq!((0..5).filter(finds).count(), 1);
    }
}

#[test]
fn a_burst_as_long_as_the_parity_is_restored_if_no_two_pieces_share_theirs() {
    let (layer, _turn) = layer(300_000);
    let (expected, start) = (answer(&layer), layer.weights.as_ptr().addr());
    (start + 4096..start + 3 * 4096).for_each(|address| flip(address, 0xff));
    assert_eq!(layer.scrub(), Some(8 * 2 * 4096));
    assert!(answer(&layer) == expected);
}

#[test]
fn damaged_parity_is_never_written_into_the_value() {
    let (layer, _turn) = layer(100);
    let (weight, parity) = (layer.weights.as_ptr().addr(), Regions::of(&layer).spare()[1].end - 1);
    [weight, parity].into_iter().for_each(|address| flip(address, 2));
    assert_eq!(layer.read(Check::WHOLE, answer), Err(Damage::Ruined));
    flip(parity, 2);
    assert_eq!(layer.scrub(), Some(1));
}

#[test]
fn a_value_with_ruined_pointers_is_neither_read_nor_freed() {
    let (layer, _turn) = layer(100);
    let regions = Regions::of(&layer);
    let (own_bytes, parity) = (regions.checked()[0].clone(), regions.spare()[1].clone());
    own_bytes.for_each(|address| flip(address, 0x55));
    parity.for_each(|address| flip(address, 0x0f));
    assert_eq!(layer.read(Check::WHOLE, answer), Err(Damage::Ruined));
}
