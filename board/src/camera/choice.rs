//! Which mode to ask a camera for.

use std::cmp::Reverse;

use super::driver::{Choices, Code, Driver, Mode};
use super::mode::{encoding_of, known_formats, name_of};
use crate::clock::Rate;
use crate::error::Problem;
use crate::frame::{Format, Layout, Size};
use crate::mjpeg;
use crate::options::{Encoding, Options};
use crate::resize::Target;

/// Unless told otherwise, a camera is asked for the usual rate, and any mode with the sufficient one will do.
const USUAL_RATE: u32 = 30;
const SUFFICIENT_RATE: f64 = 24.0;
/// For a driver that lists no sizes, and whose current one is too small.
const COMMON_SIZES: [(usize, usize); 4] = [(640, 480), (1280, 720), (1920, 1080), (3840, 2160)];

#[derive(Clone, Copy)]
pub(super) struct Request {
    pub code: Code,
    pub size: Size,
    pub rate: Option<Rate>,
}

/// The modes to try, best first.
pub(super) fn requests(
    driver: &dyn Driver,
    current: &Mode,
    options: &Options,
    target: Target,
) -> Result<Vec<Request>, Problem> {
    let offered = driver.formats();
    let usable = |code| offered.contains(&code) || code == current.code;
    let mut ranked = Vec::new();
    for (code, encoding) in known_formats().filter(|&(code, it)| usable(code) && options.format.unwrap_or(it) == it) {
        let listed = match driver.sizes(code) {
            Choices::Listed(sizes) if !sizes.is_empty() => Some(sizes),
            _ => None,
        };
        let sizes = match (options.size, &listed) {
            (Some(size), _) => vec![size],
            (None, Some(sizes)) => sizes.clone(),
            (None, None) if coverage(current.size, options, target) == FULL => vec![current.size],
            (None, None) => COMMON_SIZES.map(|(width, height)| Size { width, height }).into(),
        };
        for size in sizes.into_iter().filter(|size| size.checked().is_ok()) {
            let rank = (
                listed.as_ref().is_some_and(|sizes| !sizes.contains(&size)),
                encoding == Encoding::Raw(Format::Grey),
                Reverse(coverage(size, options, target)),
                Reverse(speed(driver.rates(code, size), options.fps)),
                // A driver without a list is often the end of a media pipeline, which was set up for its current mode.
                listed.is_some() || code != current.code,
                cycles(encoding, size, options, target),
            );
            let usual = Rate::new(USUAL_RATE, 1).filter(|_| listed.is_some());
            ranked.push((rank, Request { code, size, rate: options.fps.or(usual) }));
        }
    }
    if ranked.is_empty() {
        let name = |&code: &Code| encoding_of(code).map_or_else(|| name_of(code), |known| known.to_string());
        let names = offered.iter().map(name).collect::<Vec<_>>().join(", ");
        return Err(match options.format {
            Some(format) => Problem::FormatNotOffered(format, names),
            None => Problem::NoUsableFormat(names),
        });
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    Ok(ranked.into_iter().map(|(_, request)| request).collect())
}

/// Shares are in hundredths, so that 29.97 frames a second count as 30.
const FULL: u64 = 100;

/// What the network would see of a frame of this size, if the region fits it.
fn crop(size: Size, options: &Options, target: Target) -> Option<Size> {
    Some(target.crop(options.window(size.checked().ok()?).ok()?).size)
}

/// The share of the network's pixels that need no enlarging, along the worse axis.
fn coverage(size: Size, options: &Options, target: Target) -> u64 {
    let share = |have: usize, need: usize| (FULL * have as u64 / need as u64).min(FULL);
    crop(size, options, target)
        .map_or(0, |crop| share(crop.width, target.size.width).min(share(crop.height, target.size.height)))
}

/// The share of the wanted rate that a mode reaches. One that does not say is taken to reach it.
fn speed(rates: Choices<Rate>, wanted: Option<Rate>) -> u64 {
    let fastest = match rates {
        Choices::Listed(rates) => rates.into_iter().map(Rate::per_second).reduce(f64::max),
        Choices::Between(_, fastest) => Some(fastest.per_second()),
    };
    let wanted = wanted.map_or(SUFFICIENT_RATE, Rate::per_second);
    fastest.map_or(FULL, |fastest| ((FULL as f64 * fastest / wanted).round() as u64).min(FULL))
}

/// A Cortex-A53's work on one frame: about a cycle for each byte that is resized, and any decoding before that.
fn cycles(encoding: Encoding, size: Size, options: &Options, target: Target) -> usize {
    let Some(crop) = crop(size, options, target) else { return usize::MAX };
    match encoding {
        Encoding::Raw(format) => Layout::new(format, crop).map_or(usize::MAX, |layout| layout.bytes()),
        Encoding::Mjpeg => mjpeg::cycles(size, crop, target),
    }
}
