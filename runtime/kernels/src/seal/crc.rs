//! CRC-32, as in Ethernet and zlib.

pub(super) fn crc32(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("crc") {
        // SAFETY: just detected.
        return unsafe { by_instruction(bytes) };
    }
    crc32fast::hash(bytes)
}

/// `crc32fast` prefers carry-less multiplication, which takes a Cortex-A53 three times as long.
#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "crc")]
fn by_instruction(bytes: &[u8]) -> u32 {
    use std::arch::aarch64::{__crc32b, __crc32d};
    let add = |crc, words: &[[u8; 8]]| words.iter().fold(crc, |crc, &word| __crc32d(crc, u64::from_le_bytes(word)));
    let (words, odd_bytes) = bytes.as_chunks::<8>();
    let (runs, odd_words) = words.as_chunks::<16>();
    let crc = add(runs.iter().fold(!0, |crc, run| add(crc, run)), odd_words);
    !odd_bytes.iter().fold(crc, |crc, &byte| __crc32b(crc, byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_standard_crc_at_any_length_and_alignment() {
        assert_eq!(crc32(b"123456789"), 0xcbf4_3926);
        let bytes: Vec<_> = (0..400).map(|at| (at * at / 3) as u8).collect();
        assert!((0..400).all(|start| crc32(&bytes[start..]) == crc32fast::hash(&bytes[start..])));
    }
}
