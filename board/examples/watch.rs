//! Says what a source does for some seconds, without any network: a quick look at a camera on a board.
//!
//!     watch SOURCE INPUT_SIZE SECONDS [FORMAT [SIZE]]

use std::error::Error;
use std::time::Duration;

use forewarn_board::{Fit, Next, Options, Resizer, Source, Target, monotonic_now};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [path, input, seconds, mode @ ..] = &arguments[..] else {
        return Err("usage: watch SOURCE INPUT_SIZE SECONDS [FORMAT [SIZE]]".into());
    };
    let options = Options {
        format: mode.first().map(|text| text.parse()).transpose()?,
        size: mode.get(1).map(|text| text.parse()).transpose()?,
        ..Options::default()
    };
    let target = Target { size: input.parse()?, fit: Fit::Crop };
    let mut source = Source::open_or_wait(path.as_ref(), &options, target)?;
    let (mut resizer, mut rgb) = (Resizer::new(target.size, target.fit), vec![0; 3 * target.size.pixels()]);
    let (start, length) = (monotonic_now(), Duration::try_from_secs_f64(seconds.parse()?)?);
    let (mut frames, mut said) = (0, String::new());
    while monotonic_now() < start + length {
        let news = match source.next(Duration::from_millis(500))? {
            Next::Frame(capture) => {
                frames += 1;
                resizer.resize(capture.frame, &mut rgb);
                let centre = &rgb[3 * (target.size.pixels() + target.size.width) / 2..];
                format!("{}, {:?} at the centre", capture.frame.layout(), centre.first_chunk::<3>())
            }
            Next::TimedOut => "no frame".into(),
            Next::Spoilt(error) | Next::Lost(error) => error.to_string(),
            Next::Picture(_) | Next::Ended => break,
        };
        if news != said {
            println!("{:.2?}: {news}", monotonic_now() - start);
            said = news;
        }
    }
    println!("{frames} frames");
    Ok(())
}
