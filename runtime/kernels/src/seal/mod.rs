//! Values that notice when a bit of their memory flips, and put it right.
//!
//! A [`Sealed`] value keeps a CRC-32 of each piece of memory that it owns, pointers and lengths included, and their
//! parity. The CRC says which piece is damaged, and the parity what it held.

mod constant;
mod crc;
mod ledger;
mod raw;

use std::mem::ManuallyDrop;
use std::ops::Deref;

pub use constant::{Constant, Regions, Unsealed};
use ledger::Ledger;

/// How much of a value is checked once it has been used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    Off,
    /// Each piece lies in one of the slices `0..of`.
    Slice {
        index: usize,
        of: usize,
    },
}

impl Check {
    pub const WHOLE: Self = Self::Slice { index: 0, of: 1 };

    /// All slices, unless it is off.
    pub fn whole(self) -> Self {
        if self == Self::Off { self } else { Self::WHOLE }
    }
}

/// Why a result must be thrown away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// The value is sound again. With no bits, the fault was in reading it.
    #[error("{bits} flipped bits were restored")]
    Mended { bits: u32 },
    /// Another thread mended some value meanwhile, and may have wiped out the evidence.
    #[error("memory was restored while it was in use")]
    Overtaken,
    #[error("more bits have flipped than parity can restore")]
    Ruined,
}

/// Dereferencing it checks nothing: what matters is read with [`Sealed::read`].
pub struct Sealed<T: Constant> {
    value: ManuallyDrop<Box<T>>,
    ledger: Ledger,
}

impl<T: Constant> Sealed<T> {
    pub fn new(value: T) -> Self {
        let value = Box::new(value);
        Self { ledger: Ledger::new(Regions::of(&value)), value: ManuallyDrop::new(value) }
    }

    /// What `work` makes of the value, if all that `check` takes in was sound until it had finished.
    ///
    /// Whatever could lead it to a wrong address is checked before it starts too, in any slice.
    pub fn read<R>(&self, check: Check, work: impl FnOnce(&T) -> R) -> Result<R, Damage> {
        self.try_read(check, |value| Ok(work(value)))
    }

    /// The same for work that can fail, as it does by reading a value that is sealed inside this one.
    pub fn try_read<R, E: From<Damage>>(&self, check: Check, work: impl FnOnce(&T) -> Result<R, E>) -> Result<R, E> {
        let Check::Slice { index, of } = check else { return work(&self.value) };
        let epoch = raw::Epoch::now();
        if self.ledger.is_layout_sound() {
            let result = work(&self.value)?;
            if self.ledger.is_slice_sound(index, of) {
                return if epoch.lasts() { Ok(result) } else { Err(Damage::Overtaken.into()) };
            }
        }
        Err(E::from(match self.ledger.mend() {
            Some(0) if !epoch.lasts() => Damage::Overtaken,
            Some(bits) => Damage::Mended { bits },
            None => Damage::Ruined,
        }))
    }

    /// Checks all of it, and returns how many bits it has put right. `None` where it is ruined.
    pub fn scrub(&self) -> Option<u32> {
        if self.ledger.is_slice_sound(0, 1) { Some(0) } else { self.ledger.mend() }
    }

    /// The bytes that a whole check reads, and the pieces that they lie in.
    pub fn extent(&self) -> (usize, usize) {
        self.ledger.extent()
    }
}

impl<T: Constant> Deref for Sealed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Constant> Drop for Sealed<T> {
    /// A value whose pointers cannot be trusted is leaked.
    fn drop(&mut self) {
        if self.ledger.is_layout_sound() || self.ledger.mend().is_some() {
            // SAFETY: nothing uses it after this.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}

// SAFETY: it holds only pointers and lengths, which never change.
unsafe impl<T: Constant> Constant for Sealed<T> {
    fn list_owned(&self, regions: &mut Regions) {
        let mut own = Regions::of(&*self.value);
        self.ledger.list(&mut own);
        regions.sealed.push(own);
    }
}

#[cfg(test)]
mod tests;
