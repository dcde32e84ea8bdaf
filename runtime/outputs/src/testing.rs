//! Events of a live camera, `front`, at so many milliseconds. Its verdicts hold for 350.

use std::time::Duration;

use forewarn_board::Size;
use forewarn_pipeline::{Event, Frames, Health, Origin, Pixels, Reason, Reasons, State, Verdict};

pub fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

pub fn bare_verdict(at: u64, reliable: bool) -> Verdict {
    Verdict {
        origin: Origin {
            camera: "front".into(),
            frame: at,
            file: None,
            stream_time: Some(ms(at)),
            captured: ms(at),
            captured_unix: ms(at),
            deadline: Some(ms(250)),
        },
        label: Some("cat".into()),
        confidence: Some(0.9),
        sensor_uncertainty: Some(if reliable { 0.1 } else { 0.9 }),
        model_uncertainty: None,
        disagreement: None,
        novelty: None,
        risk: None,
        reliable,
        reasons: if reliable { Reasons::empty() } else { Reason::InputDegraded.into() },
        latency: Duration::ZERO,
        valid_for: Some(ms(350)),
        picture: Pixels { size: Size { width: 1, height: 1 }, rgb: vec![1, 2, 3].into() },
        bundle: "".into(),
        thresholds: None,
        timings: Default::default(),
        scores: None,
        signature: None,
    }
}

pub fn verdict(at: u64, reliable: bool) -> Event {
    Event::Verdict(bare_verdict(at, reliable))
}

pub fn health(at: u64, state: State) -> Event {
    Event::Health(bare_health(at, state))
}

/// The camera's repair of that number.
pub fn repair(repairs: u64, in_doubt: Option<[u64; 2]>) -> Event {
    let in_doubt = in_doubt.map(|[first, last]| Frames { first, last });
    Event::Health(Health { repairs, in_doubt, ..bare_health(0, State::Corrupted) })
}

fn bare_health(at: u64, state: State) -> Health {
    let (camera, detail, time) = ("front".into(), "the cause".into(), ms(at));
    Health {
        camera,
        state,
        detail,
        frame: None,
        file: None,
        live: true,
        dropped: 0,
        repairs: 0,
        in_doubt: None,
        time,
        time_unix: time,
    }
}
