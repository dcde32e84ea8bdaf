//! Keeping a stream's `reliable` from flickering. It only ever holds a label back, and never for long.

use std::sync::Arc;
use std::time::Duration;

/// A new label after fewer warnings in a row than this is a new scene. After more, it may be the damage speaking.
const LASTING_DAMAGE: u32 = 3;

/// A lone warning costs only its own frame. A second within the span holds labels back until a span has passed without.
#[derive(Default)]
pub(super) struct Settling {
    last_warning: Option<Duration>,
    held_until: Duration,
    warnings_in_a_row: u32,
    /// Of the last frame that passed, and the other one before that: a borderline scene wavers between two.
    labels: [Option<Arc<str>>; 2],
}

impl Settling {
    pub fn warn(&mut self, time: Duration, span: Duration) {
        if self.last_warning.replace(time).is_some_and(|last| time < last + span) {
            self.held_until = time + span;
        }
        self.warnings_in_a_row = self.warnings_in_a_row.saturating_add(1);
    }

    /// Starts a hold, since frames that passed may have deserved warnings.
    pub fn distrust(&mut self, time: Duration, span: Duration) {
        (self.last_warning, self.held_until, self.warnings_in_a_row) = (Some(time), time + span, LASTING_DAMAGE);
    }

    /// Takes in a frame that has nothing against it, and says whether its label is held back all the same.
    pub fn holds(&mut self, time: Duration, label: &Arc<str>) -> bool {
        let is_new = self.labels[0].is_some() && !self.labels.iter().flatten().any(|known| known == label);
        if self.labels[0].as_ref() != Some(label) {
            self.labels = [Some(label.clone()), self.labels[0].take()];
        }
        if std::mem::take(&mut self.warnings_in_a_row) < LASTING_DAMAGE && is_new {
            (self.last_warning, self.held_until) = (None, Duration::ZERO);
        }
        time < self.held_until
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A character is a frame, 100 ms after the last: `!` warns, a letter is a label, and `-` is one held back.
    fn settled(frames: &str, span_ms: u64) -> String {
        let mut settling = Settling::default();
        let judge = |(index, frame): (usize, char)| {
            let time = Duration::from_millis(100 * index as u64);
            if frame == '!' {
                settling.warn(time, Duration::from_millis(span_ms));
            } else if settling.holds(time, &frame.to_string().into()) {
                return '-';
            }
            frame
        };
        frames.chars().enumerate().map(judge).collect()
    }

    #[test]
    fn a_lone_warning_costs_only_its_own_frame() {
        assert_eq!(settled("aa!aaaa!aa", 500), "aa!aaaa!aa");
    }

    #[test]
    fn a_borderline_scene_is_steadily_unreliable_until_it_clears() {
        assert_eq!(settled("aa!a!aa!aaa!aaaaaa", 500), "aa!a!--!---!----aa");
    }

    #[test]
    fn long_damage_is_forgotten_as_soon_as_short() {
        assert_eq!(settled(&format!("a{}aaaaaa", "!".repeat(999)), 500)[1000..], *"----aa");
    }

    #[test]
    fn a_new_scene_starts_afresh_but_a_stray_label_amid_damage_does_not() {
        assert_eq!(settled("a!!bb!cd", 500), "a!!bb!cd");
        assert_eq!(settled("a!!!b!!!c!", 500), "a!!!-!!!-!");
    }

    #[test]
    fn a_scene_that_wavers_between_two_labels_is_one_scene() {
        assert_eq!(settled("a!b!a!b!ab!abbbbb", 500), "a!b!a!-!--!----bb");
    }

    #[test]
    fn a_span_of_nothing_holds_nothing() {
        assert_eq!(settled("a!!a!a", 0), "a!!a!a");
    }
}
