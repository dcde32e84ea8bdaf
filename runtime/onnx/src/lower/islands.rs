//! Cuts out the nodes that tract must run.

use std::collections::{BTreeSet, HashSet};

use forewarn_engine::Port;

use super::{Float, Lowering, NO_PADDING, Tracked};
use crate::Result;
use crate::node::Node;
use crate::tract::{Island, Part};

impl Lowering<'_> {
    /// A tensor in float: from the engine if it has it exactly, or else from tract.
    pub(super) fn float(&mut self, name: &str) -> Result<Float> {
        if let Some(float) = self.at_hand(name) {
            return Ok(float);
        }
        let (mut part, members) = self.cut(name)?;
        // What later parts need of this one is an output too, or each would start again from the last quantised tensor.
        let outside = self.model.nodes.iter().enumerate().filter(|(index, _)| !members.contains(index));
        let is_made_here = |name: &&str| self.model.makers.get(*name).is_some_and(|maker| members.contains(maker));
        let read_outside: BTreeSet<_> = outside.flat_map(|(_, node)| node.reads()).filter(is_made_here).collect();
        let is_foreign = |other: &&str| *other != name && !self.is_constant(other) && !self.tracked.contains_key(other);
        part.outputs.extend(read_outside.into_iter().filter(is_foreign).map(String::from));

        let reason = members.iter().find_map(|index| self.reasons.get(index)).cloned();
        let reason = reason.unwrap_or_else(|| "its result is not quantised, or it follows a float layer".into());
        let mut nodes = members.iter().map(|&index| &self.model.nodes[index]);
        let first = nodes.find(|node| !node.op_type.ends_with("izeLinear") && !self.is_constant(&node.output[0]));
        let ports: Vec<Port> = part.inputs.iter().map(|(name, _)| self.floats[name].port).collect();
        let (island, outputs) = Island::new(part, &self.model.opsets, first.map_or(name, Node::label), reason)?;

        let lengths: Vec<_> = outputs.iter().map(|(_, dims)| dims.iter().product()).collect();
        let ports = self.graph.foreign(ports, &lengths, Box::new(island));
        self.floats.extend(outputs.into_iter().zip(ports).map(|((name, dims), port)| (name, Float { port, dims })));
        Ok(self.floats[name].clone())
    }

    /// A tensor in float as its next reader gets it, so that nothing is computed twice for it.
    pub(super) fn tap(&mut self, name: &str) -> Result<Option<Float>> {
        if name == self.model.input || self.is_constant(name) {
            return Ok(None);
        }
        let exported = self.tracked.get(name).cloned().and_then(|tracked| self.export(name, tracked));
        exported.map_or_else(|| self.float(name), Ok).map(Some)
    }

    fn at_hand(&mut self, name: &str) -> Option<Float> {
        let exact = self.tracked.get(name).filter(|tracked| tracked.is_rounded && tracked.codes.is_none()).cloned();
        self.floats.get(name).cloned().or_else(|| self.export(name, exact?))
    }

    fn export(&mut self, name: &str, tracked: Tracked) -> Option<Float> {
        if !self.floats.contains_key(name) && tracked.padding == NO_PADDING {
            let port = self.graph.export(tracked.value, tracked.order).ok()?;
            self.floats.insert(name.into(), Float { port, dims: tracked.dims });
        }
        self.floats.get(name).cloned()
    }

    /// The nodes that make `output` from the floats at hand, and their indices.
    pub(super) fn cut(&mut self, output: &str) -> Result<(Part, BTreeSet<usize>)> {
        let model = self.model;
        let mut part = Part { outputs: vec![output.into()], ..Part::default() };
        let (mut members, mut nodes) = (BTreeSet::new(), Vec::new());
        let (mut seen, mut wanted) = (HashSet::new(), vec![output.to_owned()]);
        while let Some(name) = wanted.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            if let Some(stored) = self.stored(&name) {
                part.initialisers.push(stored.clone());
            } else if let Some(Float { dims, .. }) = self.at_hand(&name) {
                part.inputs.push((name, dims));
            } else if let Some(&index) = model.makers.get(&name).filter(|&&index| members.insert(index)) {
                let mut node = model.nodes[index].clone();
                // Integers that the engine has travel as the floats they stand for, and are quantised again.
                let (codes, real) = (self.tracked.get(&name[..]).cloned(), format!("{name}:dequantised"));
                if node.op_type == "QuantizeLinear" && codes.and_then(|codes| self.export(&real, codes)).is_some() {
                    node.input[0] = real;
                }
                wanted.extend(node.reads().into_iter().map(String::from));
                nodes.push((index, node));
            }
        }
        nodes.sort_by_key(|(index, _)| *index);
        part.nodes = nodes.into_iter().map(|(_, node)| node).collect();
        Ok((part, members))
    }
}
