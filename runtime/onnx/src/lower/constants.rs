//! Tensors that do not depend on the picture. tract works out those that are not stored as they are.

use std::rc::Rc;

use tract_onnx::pb::tensor_proto::DataType;
use tract_onnx::pb::{NodeProto, TensorProto};
use tract_onnx::prelude::{Datum, DatumType, Tensor};

use super::{Lowered, Lowering, Miss, UNUSUAL, require};
use crate::model::check_elements;
use crate::node::Node;
use crate::{Result, tract};

/// The elements of a constant, and its shape.
pub(super) struct Array<T> {
    pub dims: Vec<usize>,
    pub values: Vec<T>,
}

/// Integer weights with their zero points taken off.
pub(super) struct Weights {
    pub array: Array<i16>,
    /// One for each index of the axis that was asked for.
    pub scales: Vec<f64>,
}

/// A constant before its `DequantizeLinear`. Element `n` has scale and zero point `n / run % scales.len()`.
struct Dequantised {
    codes: Rc<Tensor>,
    scales: Vec<f64>,
    zeros: Vec<i32>,
    run: usize,
}

fn elements<T: Datum + Copy>(tensor: &Tensor) -> Result<Vec<T>> {
    Ok(tensor.cast_to::<T>()?.try_as_plain_ram()?.as_slice::<T>()?.to_vec())
}

/// An ONNX axis, which may count from the end.
pub(super) fn axis(axis: i64, rank: usize) -> Lowered<usize> {
    usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok().filter(|&axis| axis < rank).ok_or(UNUSUAL)
}

impl<'a> Lowering<'a> {
    pub(super) fn is_constant(&self, name: &str) -> bool {
        self.constant.contains(name) || self.model.initialisers.contains_key(name)
    }

    pub(super) fn stored(&self, name: &str) -> Option<&TensorProto> {
        self.model.initialisers.get(name).or(self.shapes.get(name))
    }

    /// Notes the node's outputs as constant, if they are.
    pub(super) fn note_constant(&mut self, node: &'a NodeProto) -> Result<bool> {
        self.check_fill(node)?;
        if let ("Shape", Ok(input)) = (&node.op_type[..], self.any(node, 0)) {
            let rank = input.dims.len() as i64;
            let bound = |name, default| match node.integer(name, default) {
                index @ 0.. => index.min(rank) as usize,
                index => (index + rank).max(0) as usize,
            };
            let dims = input.dims.iter().take(bound("end", rank)).skip(bound("start", 0));
            let int64_data: Vec<_> = dims.map(|&length| length as i64).collect();
            let (name, dims, data_type) =
                (node.output[0].clone(), vec![int64_data.len() as i64], DataType::Int64 as i32);
            self.shapes
                .insert(&node.output[0], TensorProto { name, dims, data_type, int64_data, ..Default::default() });
        } else if node.op_type.starts_with("Random") || !node.reads().iter().all(|name| self.is_constant(name)) {
            return Ok(false);
        }
        self.constant.extend(node.output.iter().map(String::as_str));
        Ok(true)
    }

    /// tract fills these tensors while it is still reading the model, so their size is checked first.
    fn check_fill(&mut self, node: &NodeProto) -> Result<()> {
        let shape = match &node.op_type[..] {
            "ConstantOfShape" => node.operand(0),
            "Expand" | "Tile" => node.operand(1),
            _ => None,
        };
        if let Some(shape) = shape.filter(|name| self.is_constant(name)) {
            let dims = elements::<i64>(&*self.evaluate(shape)?)?;
            check_elements(node.label(), dims.into_iter().map(|length| length.unsigned_abs() as usize))?;
        }
        Ok(())
    }

    fn evaluate(&mut self, name: &str) -> Result<Rc<Tensor>> {
        if let Some(stored) = self.stored(name) {
            return Ok(tract::decode(stored)?.into());
        }
        if !self.evaluated.contains_key(name) {
            let tensor = self.cut(name)?.0.evaluate(&self.model.opsets)?;
            self.evaluated.insert(name.into(), tensor.into());
        }
        Ok(self.evaluated[name].clone())
    }

    pub(super) fn tensor(&mut self, node: &NodeProto, index: usize) -> Lowered<Rc<Tensor>> {
        let name = node.operand(index).filter(|name| self.is_constant(name));
        Ok(self.evaluate(name.ok_or(Miss::Unsupported("a parameter depends on the picture"))?)?)
    }

    pub(super) fn reals(&mut self, node: &NodeProto, index: usize) -> Lowered<Array<f64>> {
        if let Ok(Dequantised { codes, scales, zeros, run }) = self.dequantised(node, index) {
            let real = |(n, code): (usize, f64)| {
                (code - f64::from(zeros[n / run % zeros.len()])) * scales[n / run % scales.len()]
            };
            return Ok(Array {
                dims: codes.shape().into(),
                values: elements(&codes)?.into_iter().enumerate().map(real).collect(),
            });
        }
        let tensor = self.tensor(node, index)?;
        Ok(Array { dims: tensor.shape().into(), values: elements(&tensor)? })
    }

    /// An optional input of one number.
    pub(super) fn scalar(&mut self, node: &NodeProto, index: usize, default: f64) -> Lowered<f64> {
        match node.operand(index).map(|_| self.reals(node, index)).transpose()? {
            Some(Array { values, .. }) => values.first().copied().filter(|_| values.len() == 1).ok_or(UNUSUAL),
            None => Ok(default),
        }
    }

    /// A list that older opsets give as an attribute and newer ones as an input.
    pub(super) fn integers(&mut self, node: &NodeProto, attribute: &str, index: usize) -> Lowered<Option<Vec<i64>>> {
        match (node.find(attribute), node.operand(index)) {
            // Which of the two counts depends on the opset.
            (Some(_), Some(_)) => Err(UNUSUAL),
            (Some(attribute), None) => Ok(Some(attribute.ints.clone())),
            (None, Some(_)) => Ok(Some(elements(&*self.tensor(node, index)?)?)),
            (None, None) => Ok(None),
        }
    }

    /// The scales and zero points of a `QuantizeLinear` or `DequantizeLinear`, as many of one as of the other.
    pub(super) fn scales(&mut self, node: &NodeProto) -> Lowered<(Vec<f64>, Vec<i32>)> {
        let scales = self.tensor(node, 1)?;
        require(node.integer("block_size", 0) == 0 && scales.datum_type() == DatumType::F32 && scales.len() > 0)?;
        let zeros = node.operand(2).map(|_| self.tensor(node, 2)).transpose()?;
        match &zeros.map_or(Ok(vec![0]), |zeros| elements(&zeros))?[..] {
            &[zero] => Ok((elements(&scales)?, vec![zero; scales.len()])),
            zeros if zeros.len() == scales.len() => Ok((elements(&scales)?, zeros.into())),
            _ => Err(UNUSUAL),
        }
    }

    fn dequantised(&mut self, node: &NodeProto, index: usize) -> Lowered<Dequantised> {
        let mut maker = node.operand(index).and_then(|name| self.model.maker(name));
        while let Some(identity) = maker.filter(|maker| maker.op_type == "Identity") {
            maker = identity.operand(0).and_then(|name| self.model.maker(name));
        }
        let maker = maker.filter(|maker| maker.op_type == "DequantizeLinear");
        let maker = maker.ok_or(Miss::Unsupported("its weights are not quantised"))?;
        let (codes, (scales, zeros)) = (self.tensor(maker, 0)?, self.scales(maker)?);
        let mut run = codes.len();
        if scales.len() > 1 {
            let axis = axis(maker.integer("axis", 1), codes.rank())?;
            require(codes.shape()[axis] == scales.len())?;
            run = codes.shape()[axis + 1..].iter().product();
        }
        require(codes.len() > 0)?;
        Ok(Dequantised { codes, scales, zeros, run })
    }

    /// Weights whose scale may vary along `axis` only.
    pub(super) fn weights(&mut self, node: &NodeProto, axis: usize) -> Lowered<Weights> {
        let Dequantised { codes, scales, zeros, run } = self.dequantised(node, 1)?;
        let dims = codes.shape().to_vec();
        require(matches!(codes.datum_type(), DatumType::I8 | DatumType::U8) && axis < dims.len())?;
        require(scales.len() == 1 || (scales.len(), run) == (dims[axis], dims[axis + 1..].iter().product()))?;
        require(zeros.iter().all(|zero| zero.abs() < 256))?;
        let mut values = elements::<i16>(&codes)?;
        for (values, &zero) in values.chunks_mut(run).zip(zeros.iter().cycle()) {
            values.iter_mut().for_each(|value| *value -= zero as i16);
        }
        Ok(Weights { scales: scales.into_iter().cycle().take(dims[axis]).collect(), array: Array { dims, values } })
    }
}
