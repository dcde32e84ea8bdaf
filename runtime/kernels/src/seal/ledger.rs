//! A sealed value's checksums and parity.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::constant::{Regions, addresses};
use super::crc::crc32;
use super::raw;

/// Within this many bytes CRC-32 finds any one, two or three flipped bits, and any burst of up to 32.
const PIECE: usize = 4096;
/// A large value has one byte of parity for so many of its own.
const STRIPES: usize = 32;

/// Where some bytes lie and what their CRC is. It is not followed unless its own eight words cancel out.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Piece {
    address: u64,
    crc: u32,
    length: u16,
    balance: u16,
}

impl Piece {
    /// # Safety
    /// As for [`raw::bytes`].
    unsafe fn new(addresses: Range<usize>) -> Self {
        let crc = crc32(unsafe { raw::bytes(addresses.clone()) });
        let piece = Self { address: addresses.start as u64, crc, length: addresses.len() as u16, balance: 0 };
        Self { balance: piece.imbalance(), ..piece }
    }

    fn imbalance(self) -> u16 {
        let halves = (self.address >> 32) as u32 ^ self.address as u32 ^ self.crc;
        (halves >> 16) as u16 ^ halves as u16 ^ self.length ^ self.balance
    }

    /// As memory has it now. `None` where it is damaged.
    fn load(&self) -> Option<Self> {
        // SAFETY: it is a reference, and any bits are a piece.
        Some(unsafe { std::ptr::read_volatile(self) }).filter(|piece| piece.imbalance() == 0)
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: a piece lives no longer than the value that it was made from.
        unsafe { raw::bytes(self.address as usize..self.address as usize + usize::from(self.length)) }
    }

    fn is_sound(&self) -> bool {
        self.load().is_some_and(|piece| crc32(piece.bytes()) == piece.crc)
    }
}

pub(super) struct Ledger {
    /// Those of the layout come first.
    pieces: Box<[Piece]>,
    layout: usize,
    /// The same again.
    spare: Box<[Piece]>,
    /// All pieces end to end, wound round this ring and added without carry. None is longer than the ring.
    parity: Box<[u8]>,
}

impl Ledger {
    /// It must not outlive the memory at `regions`.
    pub fn new(Regions { layout, numbers, .. }: Regions) -> Self {
        let cut = |region: Range<usize>| region.clone().step_by(PIECE).map(move |at| at..region.end.min(at + PIECE));
        // SAFETY: a `Constant` has listed them.
        let pieces = |regions: Vec<_>| regions.into_iter().flat_map(cut).map(|piece| unsafe { Piece::new(piece) });
        let mut all: Vec<_> = pieces(layout).collect();
        let layout = all.len();
        all.extend(pieces(numbers));
        let bytes = total(&all);
        let parity = parity_of(&all, (bytes / STRIPES).max(PIECE).min(bytes));
        Self { spare: all[..].into(), pieces: all.into(), layout, parity }
    }

    pub fn is_layout_sound(&self) -> bool {
        self.pieces[..self.layout].iter().all(Piece::is_sound)
    }

    pub fn is_slice_sound(&self, index: usize, of: usize) -> bool {
        self.pieces.iter().skip(index).step_by(of).all(Piece::is_sound)
    }

    pub fn extent(&self) -> (usize, usize) {
        (total(&self.pieces), self.pieces.len())
    }

    pub fn list(&self, regions: &mut Regions) {
        regions.layout.extend(addresses(&*self.pieces));
        regions.spare.extend([addresses(&*self.spare), addresses(&*self.parity)].into_iter().flatten());
    }

    /// Puts the value and the ledger itself right, and returns how many bits that took.
    ///
    /// `None` where two damaged places share their parity. Nothing is written that does not have its piece's CRC.
    #[cold]
    pub fn mend(&self) -> Option<u32> {
        static MENDING: Mutex<()> = Mutex::new(());
        let _alone = MENDING.lock().unwrap_or_else(PoisonError::into_inner);
        let (mut bits, mut pieces) = (0, Vec::new());
        for copies in self.pieces.iter().zip(&self.spare) {
            let (right, wrong) = match (copies.0.load(), copies.1.load()) {
                (Some(first), Some(second)) if first != second => return None,
                (Some(_), _) => copies,
                (None, Some(_)) => (copies.1, copies.0),
                (None, None) => return None,
            };
            // SAFETY: the two were made equal, and the lock is held.
            bits += unsafe { raw::overwrite(addresses(wrong)?.start, raw::bytes(addresses(right)?)) };
            pieces.push(right.load()?);
        }

        let Some(stored) = addresses(&*self.parity) else { return Some(bits) };
        let mut flips = parity_of(&pieces, stored.len());
        // SAFETY: the ledger owns it.
        wind(&mut flips, 0, unsafe { raw::bytes(stored.clone()) });
        let mut position = 0;
        for piece in &pieces {
            if !piece.is_sound() {
                let flips = flips[position..].iter().chain(&flips);
                let right: Vec<_> = piece.bytes().iter().zip(flips).map(|(byte, flips)| byte ^ flips).collect();
                if crc32(&right) != piece.crc {
                    return None;
                }
                // SAFETY: they have the CRC of what was stored there, and the lock is held.
                bits += unsafe { raw::overwrite(piece.address as usize, &right) };
            }
            position = (position + usize::from(piece.length)) % stored.len();
        }
        // SAFETY: every piece is as it was, so this is what the parity was.
        Some(bits + unsafe { raw::overwrite(stored.start, &parity_of(&pieces, stored.len())) })
    }
}

fn total(pieces: &[Piece]) -> usize {
    pieces.iter().map(|piece| usize::from(piece.length)).sum()
}

fn parity_of(pieces: &[Piece], length: usize) -> Box<[u8]> {
    let mut ring = vec![0; length].into_boxed_slice();
    pieces.iter().fold(0, |position, piece| wind(&mut ring, position, piece.bytes()));
    ring
}

/// Adds `bytes` to the ring from `position` on, and returns where they end.
fn wind(ring: &mut [u8], position: usize, bytes: &[u8]) -> usize {
    let (straight, wrapped) = bytes.split_at(bytes.len().min(ring.len() - position));
    for (start, bytes) in [(position, straight), (0, wrapped)] {
        ring[start..].iter_mut().zip(bytes).for_each(|(sum, byte)| *sum ^= byte);
    }
    (position + bytes.len()) % ring.len()
}
