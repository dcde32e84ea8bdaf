//! What is checked, against what the allocator saw being allocated.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;

use forewarn_kernels::seal::Regions;
use forewarn_onnx::{Cpu, Layer, Network};
use forewarn_pipeline::Bundle;

use crate::bundles::{Desk, every_kernel, shipped};
use crate::rig::{Log, invert, judge, memory};

thread_local! {
    /// While it is there, the sizes of this thread's new blocks by their addresses. It is leaked, since a thread
    /// allocates after its destructors have run.
    static BLOCKS: RefCell<Option<&'static mut BTreeMap<usize, usize>>> = const { RefCell::new(None) };
}

/// Does nothing for the map's own blocks.
fn note(change: impl FnOnce(&mut BTreeMap<usize, usize>)) {
    BLOCKS.with(|blocks| blocks.try_borrow_mut().ok().and_then(|mut blocks| blocks.as_deref_mut().map(change)));
}

struct Watching;

unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = unsafe { System.alloc(layout) };
        note(|blocks| _ = blocks.insert(block.expose_provenance(), layout.size()));
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        note(|blocks| _ = blocks.remove(&block.addr()));
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

/// A value, and all blocks that making it has left.
fn watched<T>(make: impl Fn() -> T) -> (T, Vec<Range<usize>>) {
    // Libraries set themselves up on first use.
    drop(make());
    BLOCKS.set(Some(Box::leak(Box::default())));
    let value = make();
    (value, BLOCKS.take().unwrap().iter().map(|(&start, &size)| start..start + size).collect())
}

/// Those blocks in which none of the `starts` lies.
fn without(mut blocks: Vec<Range<usize>>, starts: impl IntoIterator<Item = usize>) -> Vec<Range<usize>> {
    let starts = std::collections::BTreeSet::from_iter(starts);
    blocks.retain(|block| starts.range(block.clone()).next().is_none());
    blocks
}

fn starts(regions: Vec<Range<usize>>) -> impl Iterator<Item = usize> {
    regions.into_iter().map(|region| region.start)
}

/// What `inspect` prints, and no inference reads.
fn descriptions(layers: &[Layer]) -> impl Iterator<Item = usize> {
    let texts = layers.iter().flat_map(|layer| [&layer.name, &layer.operation, &layer.kernel]);
    let shapes = layers.iter().map(|layer| layer.output_shape.as_ptr().addr());
    texts.map(|text| text.as_ptr().addr()).chain(shapes).chain([layers.as_ptr().addr()])
}

#[test]
fn all_that_a_network_allocates_is_checked_but_its_handle() {
    let built_in = fs::read(shipped().join("cifar10/task.onnx")).unwrap();
    let every_kernel = every_kernel();
    for (bytes, cpu) in Cpu::available().map(|cpu| (&every_kernel, cpu)).chain([(&built_in, Cpu::fastest())]) {
        let (network, blocks) = watched(|| Network::for_cpu(bytes, cpu).unwrap());
        let (regions, shapes) = (network.regions(), [network.input_shape(), network.output_shape()]);
        let explained = starts(regions.checked()).chain(starts(regions.spare())).chain(descriptions(network.layers()));
        let rest = without(blocks, explained.chain(shapes.map(|shape| shape.as_ptr().addr())));
        assert!(matches!(&rest[..], [handle] if handle.len() <= 128), "{cpu}: {rest:x?}");
    }
}

#[test]
fn both_ends_of_every_region_are_noticed() {
    for cpu in Cpu::available() {
        let network = Network::for_cpu(&every_kernel(), cpu).unwrap();
        for byte in network.regions().checked().into_iter().flat_map(|region| [region.start, region.end - 1]) {
            crate::rig::Bit { address: byte, mask: 0x80 }.flip();
            assert_eq!(network.scrub(), Some(1), "{cpu}");
        }
    }
}

/// So no threshold, table or label is read from a copy that is not checked.
#[test]
fn verdicts_depend_on_nothing_else_that_a_bundle_allocates() {
    /// A block of up to this size may be a handle: an `Arc` with its counts, and the pointers to what is checked.
    const HANDLE: usize = 256;
    const COUNTS: usize = 16;
    let desk = Desk::with_bundle(every_kernel());
    for folder in [desk.path("bundle"), shipped().join("cifar10")] {
        let (judge, blocks) = watched(|| judge(Bundle::open(&folder).unwrap()));
        let expected = Log::one_by_one(&judge, &desk.pictures(3), |_| ()).answers();
        let unchecked = without(blocks, starts(memory(&judge, Regions::checked)));
        let large = unchecked.into_iter().filter(|block| block.len() > HANDLE);
        let poisoned: Vec<_> = large.map(|block| block.start + COUNTS..block.end).collect();
        let bundle = std::ptr::from_ref(judge.bundle()).addr();
        assert!(poisoned.iter().any(|block| block.contains(&bundle)));

        let log = Log::one_by_one(&judge, &desk.pictures(3), move |frame| {
            if frame == 0 || frame == 3 {
                invert(&poisoned);
            }
        });
        assert_eq!((log.answers(), log.damage().len()), (expected, 0));
    }
}

#[test]
fn the_shipped_bundles_are_checked_whole_and_in_every_layer() {
    let folders = fs::read_dir(shipped()).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
    let bundles: Vec<_> = folders.map(|folder| Bundle::open(&folder).unwrap()).collect();
    assert!(!bundles.is_empty() && bundles.iter().all(|bundle| (bundle.slices(), bundle.float_layers()) == (1, 0)));
}
