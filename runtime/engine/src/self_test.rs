//! Each kind of kernel on fixed numbers, against checksums of the right answers.
//!
//! The tests have run on other machines. This finds a faulty core, emulator or build on the one that gives verdicts.

use forewarn_kernels::{
    Binary, Combine, Cpu, Dense, Depthwise, Filter, OutOfRange, Output, Pool, Ramp, Reduce, Rescale, SLACK, Steps,
    Table, Window,
};

/// With `SIDE`, enough for Winograd's method.
const CHANNELS: usize = 32;
const SIDE: usize = 9;
/// Enough for the widest window.
const INPUT_SIDE: usize = 2 * SIDE + 3;
const STEPS: Steps = Steps { row: INPUT_SIDE * CHANNELS, pixel: CHANNELS };

#[derive(Debug, thiserror::Error)]
#[error(
    "self-test failed: the {cpu} kernel for {kernel} gives a wrong answer; check this board's cooling, clock and memory, \
     and install forewarn again"
)]
pub struct WrongAnswer {
    cpu: Cpu,
    kernel: &'static str,
}

type Case = fn(Cpu, &[i8], Output) -> Result<(), OutOfRange>;

/// The checksums are of the portable kernels' answers, which the tests hold to the real-valued formulas.
const CASES: [(&str, Case, u32); 12] = [
    ("1×1 convolution", |cpu, input, output| dense(cpu, Window::POINT, input, output), 0x2952_d4a1),
    ("3×3 convolution", |cpu, input, output| dense(cpu, square(3, 1), input, output), 0x0700_91e9),
    ("strided convolution", |cpu, input, output| dense(cpu, square(3, 2), input, output), 0x7365_6f84),
    (
        "3×3 depthwise with small weights",
        |cpu, input, output| depthwise(cpu, square(3, 1), 5, input, output),
        0xf89e_df4a,
    ),
    ("3×3 depthwise", |cpu, input, output| depthwise(cpu, square(3, 2), 1, input, output), 0x898b_0717),
    ("5×5 depthwise", |cpu, input, output| depthwise(cpu, square(5, 2), 1, input, output), 0x0270_cddd),
    ("average pooling", |cpu, input, output| pool(cpu, Reduce::Sum, input, output), 0x147f_01fd),
    ("max pooling", |cpu, input, output| pool(cpu, Reduce::Max, input, output), 0x152b_9b8c),
    (
        "addition",
        |cpu, input, output| binary(cpu, Combine::Sum([1, 2].map(|seed| weights(seed, CHANNELS))), input, output),
        0x8151_8d69,
    ),
    ("multiplication", |cpu, input, output| binary(cpu, Combine::Product, input, output), 0xfd0f_b7d9),
    ("ramps", ramp, 0xf9ed_8a93),
    ("tables", table, 0x4137_11f3),
];

/// Tests the kernels that this machine would use, and names them.
pub fn self_test() -> Result<Cpu, WrongAnswer> {
    let cpu = Cpu::fastest();
    check(cpu, &CASES).map(|()| cpu)
}

fn check(cpu: Cpu, cases: &[(&'static str, Case, u32)]) -> Result<(), WrongAnswer> {
    let wrong = cases.iter().find(|&&(_, case, right)| answer(cpu, case).map(checksum) != Ok(right));
    wrong.map_or(Ok(()), |&(kernel, ..)| Err(WrongAnswer { cpu, kernel }))
}

fn answer(cpu: Cpu, case: Case) -> Result<Vec<i8>, OutOfRange> {
    let input: Vec<_> = noise(0).take((INPUT_SIDE + 1) * STEPS.row + SLACK).collect();
    let (mut data, steps) = (vec![0; SIDE * SIDE * CHANNELS], Steps { row: SIDE * CHANNELS, pixel: CHANNELS });
    case(cpu, &input, Output { data: &mut data, steps, rows: SIDE, columns: SIDE })?;
    Ok(data)
}

/// FNV-1a.
fn checksum(bytes: Vec<i8>) -> u32 {
    bytes.into_iter().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte as u8)).wrapping_mul(0x0100_0193))
}

fn noise(seed: u32) -> impl Iterator<Item = i8> {
    let next = |state: &u32| Some(state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    std::iter::successors(Some(seed), next).skip(3).map(|state| (state >> 24) as i8)
}

fn weights(seed: u32, count: usize) -> Vec<i16> {
    noise(seed).take(count).map(Into::into).collect()
}

/// For sums of about `spread`, so that few answers are clipped.
fn rescales(spread: f64) -> [Rescale; CHANNELS] {
    std::array::from_fn(|at| Rescale { scale: (20 + at) as f64 / spread, offset: at as f64 - 16.3, ..Rescale::UNUSED })
}

fn square(side: usize, stride: usize) -> Window {
    Window { size: [side; 2], stride: [stride; 2], ..Window::POINT }
}

fn dense(cpu: Cpu, window: Window, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    let (inputs, weights) = (Vec::from_iter(0..CHANNELS), weights(1, CHANNELS * CHANNELS * window.taps()));
    let filter = Filter { window, inputs: &inputs, groups: 1, weights: &weights };
    let kernel = Dense::new(cpu, STEPS, filter, [SIDE; 2], &rescales(30_000.0 * window.size[0] as f64))?;
    kernel.run(input, output, &mut vec![0; kernel.scratch()]);
    Ok(())
}

fn depthwise(cpu: Cpu, window: Window, divisor: i16, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    let weights: Vec<_> = weights(1, CHANNELS * window.taps()).iter().map(|weight| weight / divisor).collect();
    let rescales = rescales(5500.0 * window.size[0] as f64 / f64::from(divisor));
    Depthwise::new(cpu, STEPS, window, &weights, &rescales).map(|kernel| kernel.run(input, output))
}

fn pool(cpu: Cpu, reduce: Reduce, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    Pool::new(cpu, STEPS, square(2, 2), reduce, &rescales(150.0)).map(|kernel| kernel.run(input, output))
}

fn binary(cpu: Cpu, combine: Combine, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    let zeros = [vec![3; CHANNELS], vec![-7; CHANNELS]];
    let kernel = Binary::new(cpu, [STEPS; 2], zeros, combine, &rescales(7000.0))?;
    kernel.run([input, &input[STEPS.row..]], output);
    Ok(())
}

fn ramp(cpu: Cpu, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    let lines = rescales(50.0).map(|line| [line, Rescale { scale: line.scale / 4.0, ..line }]);
    Ramp::new(cpu, STEPS, &lines).map(|kernel| kernel.run(input, output))
}

fn table(cpu: Cpu, input: &[i8], output: Output) -> Result<(), OutOfRange> {
    Table::new(cpu, STEPS, CHANNELS, |byte| byte.wrapping_mul(77) ^ 5).run(input, output);
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_instruction_set_gives_the_answers_and_they_are_not_trivial() {
        let answers = CASES.map(|(_, case, _)| answer(Cpu::REFERENCE, case).unwrap());
        assert!(answers.iter().all(|answer| HashSet::<&i8>::from_iter(answer).len() > 60));
        assert_eq!(answers.map(checksum), CASES.map(|(.., right)| right));
        Cpu::available().for_each(|cpu| check(cpu, &CASES).unwrap());
    }

    #[test]
    fn one_wrong_bit_fails_it_and_names_the_kernel() {
        let faulty: Case = |cpu, input, output| {
            table(cpu, input, Output { data: output.data, ..output })?;
            output.data[1000] ^= 1;
            Ok(())
        };
        let mut cases = CASES;
        cases[11].1 = faulty;
        assert_eq!(check(Cpu::fastest(), &cases).unwrap_err().kernel, "tables");
    }
}
