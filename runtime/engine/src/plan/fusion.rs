//! Which nodes run together. The tensors inside a chain never exist whole: a strip of rows passes through all its
//! kernels while it is in the cache.

use crate::float::Port;
use crate::graph::Storage;
use crate::node::{Geometry, Node, Operation, Span, Task};

/// Joins the chains that the `outputs` depend on, and drops the tasks that they do not.
pub(super) fn fuse(storage: &mut Storage, ports: usize, outputs: &[Port]) -> Vec<Task> {
    let (tasks, readers) = needed(storage, ports, outputs);
    let mut fused: Vec<Option<Task>> = Vec::new();
    // For a node that a reader may chain itself to, the task that it ends.
    let mut open = vec![None::<usize>; storage.nodes.len()];
    for mut task in tasks {
        if let Task::Chain(chain) = &mut task {
            let (id, node) = (chain[0], &storage.nodes[chain[0]]);
            let fits = |at: &usize| matches!(&fused[*at], Some(Task::Chain(before)) if extends(storage, before, node));
            let joined = node.inputs.iter().filter_map(|span| open[span.start.node]).filter(fits).max();
            if let Some(Task::Chain(before)) = joined.and_then(|at| fused[at].take()) {
                chain.splice(..0, before);
            }
            let is_alone = storage.buffers[storage.places[id].buffer].nodes.len() == 1;
            open[id] = (is_alone && readers[id] == 1).then_some(fused.len());
        }
        fused.push(Some(task));
    }
    fused.into_iter().flatten().collect()
}

fn extends(storage: &Storage, chain: &[usize], next: &Node) -> bool {
    let nodes = || chain.iter().rev().map(|&id| &storage.nodes[id]);
    let is_dense = |node: &Node| matches!(node.operation, Operation::Dense { .. });
    let has_window = |node: &Node| node.geometry != Geometry::POINT;
    let size = storage.nodes[chain[chain.len() - 1]].size;
    if has_window(next) {
        // Threads recompute the rows where their windows overlap, and cannot share a single row at all.
        !nodes().any(has_window) && (next.size[0] > 1 || size[0] == 1)
    } else {
        // Two dense layers in a row meet at a bottleneck, which is the cheapest place to end a chain.
        let last_heavy = nodes().find(|node| is_dense(node) || has_window(node));
        size == next.size && !(is_dense(next) && last_heavy.is_some_and(is_dense))
    }
}

/// The tasks that the `outputs` depend on, and how often they read each node.
fn needed(storage: &mut Storage, ports: usize, outputs: &[Port]) -> (Vec<Task>, Vec<usize>) {
    let (mut readers, mut wanted) = (vec![0; storage.nodes.len()], vec![false; ports]);
    outputs.iter().for_each(|port| wanted[port.0] = true);
    let mut tasks = Vec::new();
    for task in std::mem::take(&mut storage.tasks).into_iter().rev() {
        let (spans, ports): (&[Span], &[Port]) = match &task {
            Task::Chain(chain) if readers[chain[0]] > 0 => match &storage.nodes[chain[0]] {
                Node { operation: Operation::Import { port, .. }, .. } => (&[], std::slice::from_ref(port)),
                node => (&node.inputs, &[]),
            },
            Task::Export { from, export } if wanted[export.port.0] => (std::slice::from_ref(from), &[]),
            Task::Foreign { inputs, outputs, .. } if wanted[outputs.clone()].contains(&true) => (&[], inputs),
            _ => continue,
        };
        spans.iter().flat_map(|&span| storage.nodes_in(span)).for_each(|node| readers[node] += 1);
        ports.iter().for_each(|port| wanted[port.0] = true);
        tasks.push(task);
    }
    tasks.reverse();
    (tasks, readers)
}
