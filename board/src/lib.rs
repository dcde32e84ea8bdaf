//! Frames from the world, shrunk to a network's input.
//!
//! A [`Source`] yields video frames, which borrow its buffer and are resized on the spot, or [`PictureFile`]s, which
//! any thread can decode. A [`Resizer`] turns either into RGB of the network's size.
//!
//! ```no_run
//! use forewarn_board::{Fit, Next, Options, Resizer, Size, Source, Target, is_blank};
//! use std::time::Duration;
//!
//! let size = Size { width: 32, height: 32 };
//! let mut source = Source::open("/dev/video0".as_ref(), &Options::default(), Target { size, fit: Fit::Crop })?;
//! let mut resizer = Resizer::new(size, Fit::Crop);
//! let mut rgb = vec![0; size.pixels() * 3];
//! loop {
//!     let fingerprint = match source.next(Duration::from_millis(100))? {
//!         Next::Frame(capture) => resizer.resize(capture.frame, &mut rgb),
//!         Next::Picture(file) => resizer.resize(file.decode()?.frame(), &mut rgb),
//!         Next::TimedOut | Next::Spoilt(_) | Next::Lost(_) => continue,
//!         Next::Ended => break,
//!     };
//!     println!("{fingerprint:?}, blank: {}", is_blank(&rgb, size));
//! }
//! # Ok::<(), forewarn_board::Error>(())
//! ```

mod blank;
mod camera;
mod clock;
mod colour;
mod error;
mod frame;
mod mjpeg;
mod options;
mod picture;
mod recording;
mod region;
mod resize;
mod source;
mod stream;

pub use blank::is_blank;
pub use camera::{Abilities, Choices, Identity, Node, Offer, list_cameras};
pub use clock::{Rate, monotonic_now};
pub use colour::{Colour, Matrix, Range};
pub use error::{Error, Problem};
pub use frame::{Format, Frame, Layout, Size};
pub use options::{Encoding, Options};
pub use picture::{Picture, PictureFile, list_pictures};
pub use recording::Recording;
pub use region::{Region, Window};
pub use resize::{Fingerprint, Fit, Resizer, Target};
pub use source::{Capture, Kind, Next, Source};
