//! Bytes that have been read and not yet used. A frame is read straight into it and handed out from there.

/// What is read at a time, beyond what is known to be needed.
const READ_AHEAD: usize = 64 << 10;
/// How many used bytes stay in reach.
const LOOK_BACK: usize = 16;

#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes have been used in all.
    pub position: u64,
}

impl Buffer {
    pub fn unused(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    pub fn consume(&mut self, count: usize) {
        self.start += count;
        self.position += count as u64;
    }

    /// Takes back up to `count` used bytes, at most [`LOOK_BACK`], and says how many.
    pub fn rewind(&mut self, count: usize) -> usize {
        let count = count.min(self.start);
        self.start -= count;
        self.position -= count as u64;
        count
    }

    pub fn clear(&mut self) {
        (self.start, self.end) = (0, 0);
    }

    /// Lets `read` add bytes on the way to `wanted` unused ones. It grows with what comes, not with what a header claims.
    pub fn extend<E>(&mut self, wanted: usize, read: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<usize, E> {
        let spent = self.start.saturating_sub(LOOK_BACK);
        if spent > 0 {
            self.bytes.copy_within(spent..self.end, 0);
            (self.start, self.end) = (self.start - spent, self.end - spent);
        }
        let limit = self.start + wanted + READ_AHEAD;
        let length = self.bytes.len().max(2 * self.end + READ_AHEAD).min(limit);
        if self.bytes.len() < length {
            self.bytes.resize(length, 0);
        }
        let count = read(&mut self.bytes[self.end..length])?;
        self.end += count;
        Ok(count)
    }
}
