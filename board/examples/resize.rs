//! Resizes one frame of noise again and again, to be timed or metered.
//!
//!     resize FORMAT FRAME_SIZE OUTPUT_SIZE crop|stretch RUNS

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use forewarn_board::{Fit, Frame, Layout, Resizer, Size, is_blank};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [format, from, to, fit, runs] = &arguments[..] else {
        return Err("usage: resize FORMAT FRAME_SIZE OUTPUT_SIZE crop|stretch RUNS".into());
    };
    let layout = Layout::new(format.parse()?, from.parse()?)?;
    let (size, runs): (Size, u32) = (to.parse()?, runs.parse()?);
    let bytes: Vec<u8> =
        (0..layout.bytes() as u32).map(|i| (i.wrapping_mul(i).wrapping_mul(0x9e37_79b9) >> 24) as u8).collect();
    let frame = Frame::new(layout, &bytes)?;
    let mut resizer = Resizer::new(size, if fit == "stretch" { Fit::Stretch } else { Fit::Crop });
    let mut rgb = vec![0; size.pixels() * 3];
    let start = Instant::now();
    for _ in 0..runs {
        black_box((resizer.resize(black_box(frame), &mut rgb), is_blank(&rgb, size)));
    }
    println!("{:?} a frame", start.elapsed() / runs.max(1));
    Ok(())
}
