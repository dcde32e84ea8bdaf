use std::io::{self, Write};

use forewarn_pipeline::Event;
use serde::Serialize;

/// Events as whole lines of bytes.
pub(crate) trait Format: Send + 'static {
    /// Appends the event's line, if it has one.
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) -> io::Result<()>;

    /// False for an event that would have no line, and that later lines do not depend on.
    fn wants(&self, _event: &Event) -> bool {
        true
    }
}

pub(crate) struct JsonLines;

impl Format for JsonLines {
    fn write(&mut self, event: &Event, out: &mut Vec<u8>) -> io::Result<()> {
        serde_json::to_writer(&mut *out, event)?;
        out.write_all(b"\n")
    }
}

/// What events call a reason or a state.
pub(crate) fn name(of: impl Serialize) -> String {
    serde_json::to_value(of).ok().and_then(|name| name.as_str().map(Into::into)).unwrap_or_default()
}
