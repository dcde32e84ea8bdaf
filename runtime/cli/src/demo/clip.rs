//! The built-in clip: two photographs, filmed by a camera that sways, turns and grows noisy.

use std::array;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use forewarn_board::{Capture, Error, Fit, Format, Frame, Layout, Next, Picture, Resizer, Size, monotonic_now};
use forewarn_pipeline::Feed;

const CAT: &[u8] = include_bytes!("../../photos/cat.jpg");
const COFFEE: &[u8] = include_bytes!("../../photos/coffee.jpg");

/// The side of a frame, which is that of the built-in bundle's input.
pub const SIDE: usize = 32;
const PERIOD: Duration = Duration::from_millis(80);
/// Noise comes suddenly, at this share of its final strength.
const NOISE_ONSET: f32 = 0.3;

pub struct Scene {
    pub name: &'static str,
    pub caption: &'static str,
    /// The right label, if the classifier has one.
    pub truth: Option<&'static str>,
    photo: &'static [u8],
    frames: usize,
    /// The noise's deviation on the 0 to 1 scale, and the turn in degrees, that the scene builds up to.
    noise: f32,
    turn: f32,
}

const CLEAR: Scene = Scene {
    name: "clear",
    caption: "A clear view of a cat",
    truth: Some("cat"),
    photo: CAT,
    frames: 32,
    noise: 0.0,
    turn: 0.0,
};

pub static SCENES: [Scene; 4] = [
    CLEAR,
    Scene { name: "noisy", caption: "Noise sets in, as from a failing sensor", frames: 48, noise: 0.3, ..CLEAR },
    Scene { name: "turned", caption: "The noise is gone, but the camera rolls over", frames: 48, turn: 170.0, ..CLEAR },
    Scene {
        name: "unknown",
        caption: "A cup of coffee, which the classifier never learnt",
        truth: None,
        photo: COFFEE,
        frames: 40,
        ..CLEAR
    },
];

pub struct Shot {
    /// Its index in [`SCENES`].
    pub scene: usize,
    pub rgb: Vec<u8>,
}

/// The same frames on every machine.
pub fn film() -> Result<Vec<Shot>> {
    let mut random = fastrand::Rng::with_seed(0);
    let mut resizer = Resizer::new(Size { width: SIDE, height: SIDE }, Fit::Crop);
    let mut shots = Vec::new();
    for (index, scene) in SCENES.iter().enumerate() {
        let photo = Picture::from_encoded(scene.photo)?;
        for frame in 0..scene.frames {
            // The last quarter of a scene holds what the rest built up.
            let progress = (frame as f32 / (0.75 * scene.frames as f32)).min(1.0);
            let view = look(photo.frame(), shots.len() as f32, (progress * scene.turn).to_radians());
            let mut rgb = vec![0; SIDE * SIDE * 3];
            resizer.resize(Frame::new(photo.frame().layout(), &view)?, &mut rgb);
            // No real sensor is without noise, and a stream that is would count as frozen.
            let deviation = 0.5 + 255.0 * progress.max(NOISE_ONSET) * scene.noise;
            rgb.iter_mut()
                .for_each(|byte| *byte = (f32::from(*byte) + deviation * gaussian(&mut random)).round() as u8);
            shots.push(Shot { scene: index, rgb });
        }
    }
    Ok(shots)
}

/// A square RGB photograph, swayed and turned about its centre. Past its edges it is mirrored.
fn look(photo: Frame<'_>, time: f32, turn: f32) -> Vec<u8> {
    let (side, pixels) = (photo.layout().size().width, photo.bytes().as_chunks::<3>().0);
    let centre = side as f32 / 2.0;
    let sway = [libm::sinf(time / 7.0), libm::sinf(time / 11.0)].map(|swing| 0.04 * centre * swing);
    let (sin, cos) = libm::sincosf(turn);
    let pixel = |index: usize| {
        let [x, y] = [index % side, index / side].map(|at| 0.96 * (at as f32 - centre));
        let turned = [cos * x + sin * y, cos * y - sin * x];
        let [x, y] = array::from_fn(|axis| {
            let at = (centre + sway[axis] + turned[axis]).abs() as usize;
            at.min(2 * side - 1 - at)
        });
        pixels[y * side + x]
    };
    (0..side * side).flat_map(pixel).collect()
}

fn gaussian(random: &mut fastrand::Rng) -> f32 {
    (0..12).map(|_| random.f32()).sum::<f32>() - 6.0
}

/// Plays shots as a stream: at their own pace, or as fast as they are read.
pub struct Player {
    shots: &'static [Shot],
    played: usize,
    is_endless: bool,
    /// When the next frame is due.
    due: Option<Duration>,
}

impl Player {
    pub fn new(shots: &'static [Shot], paced: bool) -> Self {
        Self { shots, played: 0, is_endless: false, due: paced.then(monotonic_now) }
    }

    pub fn endless(shots: &'static [Shot]) -> Self {
        Self { is_endless: true, ..Self::new(shots, true) }
    }
}

impl Feed for Player {
    fn next(&mut self, _: Duration) -> Result<Next<'_>, Error> {
        if let Some(due) = &mut self.due {
            thread::sleep(due.saturating_sub(monotonic_now()));
            *due = monotonic_now() + PERIOD;
        }
        let index = if self.is_endless { self.played % self.shots.len() } else { self.played };
        let Some(shot) = self.shots.get(index) else { return Ok(Next::Ended) };
        let layout = Layout::new(Format::Rgb, Size { width: SIDE, height: SIDE });
        let frame = layout.and_then(|layout| Frame::new(layout, &shot.rgb)).expect("shots are of this layout");
        let time = PERIOD * self.played as u32;
        self.played += 1;
        Ok(Next::Frame(Capture { frame, captured: monotonic_now(), time, dropped: 0 }))
    }

    fn period(&self) -> Option<Duration> {
        Some(PERIOD)
    }
}
