//! Finding all the memory that a value owns.

use std::ops::Range;
use std::sync::Arc;

/// A value that never changes behind a shared reference. Implement it with [`constant!`](crate::constant).
///
/// # Safety
/// Its own bytes, and those that it lists, hold no cell, and stay where they are for as long as it is not changed.
pub unsafe trait Constant {
    /// Whether its bytes are only ever computed with, so that no flip in them can lead to a wrong address.
    fn is_number() -> bool
    where
        Self: Sized,
    {
        false
    }

    /// Lists what it points to.
    fn list_owned(&self, _: &mut Regions) {}

    /// Lists its own bytes too.
    fn list(&self, regions: &mut Regions) {
        regions.layout.extend(addresses(self));
        self.list_owned(regions);
    }
}

/// Where a value's memory lies.
#[derive(Default)]
pub struct Regions {
    /// Pointers, lengths, offsets and tags, with whatever lies among them.
    pub(super) layout: Vec<Range<usize>>,
    pub(super) numbers: Vec<Range<usize>>,
    /// What sealed values inside it look after.
    pub(super) sealed: Vec<Regions>,
    /// What one of those keeps for mending.
    pub(super) spare: Vec<Range<usize>>,
}

impl Regions {
    /// Of what `value` points to.
    pub fn of(value: &impl Constant) -> Self {
        let mut regions = Self::default();
        value.list_owned(&mut regions);
        regions
    }

    pub fn checked(&self) -> Vec<Range<usize>> {
        [self.gather(|it| &it.layout), self.numbers()].concat()
    }

    /// The part of that in which a flip can change only results.
    pub fn numbers(&self) -> Vec<Range<usize>> {
        self.gather(|it| &it.numbers)
    }

    /// Nothing is computed from this, and it is checked only while something else is mended.
    pub fn spare(&self) -> Vec<Range<usize>> {
        self.gather(|it| &it.spare)
    }

    fn gather(&self, kind: fn(&Self) -> &[Range<usize>]) -> Vec<Range<usize>> {
        kind(self).iter().cloned().chain(self.sealed.iter().flat_map(|inner| inner.gather(kind))).collect()
    }
}

/// `None` where it has no bytes.
pub(super) fn addresses<T: ?Sized>(value: &T) -> Option<Range<usize>> {
    let start = std::ptr::from_ref(value).expose_provenance();
    Some(start..start + size_of_val(value)).filter(|range| !range.is_empty())
}

/// Implements [`Constant`]. Every field must be named, so none that is added later can go unchecked.
///
/// - `constant!(Struct { owners; copies })`: the fields before the semicolon are `Constant`, and the others `Copy`.
/// - `constant!(enum Enum { Variant(owners), Variant { owners } })`.
/// - `constant!(copies: Type, …)` for `Copy` types, and `constant!(numbers: Type, …)` for those that
///   [are numbers](Constant::is_number).
#[macro_export]
macro_rules! constant {
    (copies: $($type:ty),*) => { $($crate::constant!(@copy $type, false);)* };
    (numbers: $($type:ty),*) => { $($crate::constant!(@copy $type, true);)* };
    (@copy $type:ty, $is_number:literal) => {
        // SAFETY: no cell is `Copy`.
        unsafe impl $crate::seal::Constant for $type where $type: Copy {
            fn is_number() -> bool {
                $is_number
            }
        }
    };
    (enum $name:ident { $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* $(,)? }) => {
        // SAFETY: each field is `Constant`.
        unsafe impl $crate::seal::Constant for $name {
            fn list_owned(&self, regions: &mut $crate::seal::Regions) {
                match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        $($($crate::seal::Constant::list_owned($item, regions);)*)?
                        $($($crate::seal::Constant::list_owned($field, regions);)*)?
                    }
                )*}
            }
        }
    };
    ($name:ident $(<$parameter:ident>)? { $($owner:ident),+ $(; $($copy:ident),+)? }) => {
        // SAFETY: each field is `Constant` or `Copy`.
        unsafe impl$(<$parameter>)? $crate::seal::Constant for $name$(<$parameter>)? {
            fn list_owned(&self, regions: &mut $crate::seal::Regions) {
                let Self { $($owner,)+ $($($copy,)+)? } = self;
                $($crate::seal::Constant::list_owned($owner, regions);)+
                $($(let _copied = *$copy;)+)?
            }
        }
    };
}

constant!(numbers: i8, i16, i32, f32);
constant!(copies: u16, u32, usize);

/// A pointer that is checked, to something that is not.
#[derive(Clone)]
pub struct Unsealed<P>(pub P);

// SAFETY, for all that follow: each holds `Constant`s or pointers to them. An `Arc`'s counts are not listed.
unsafe impl<T: ?Sized> Constant for Unsealed<Box<T>> {}
unsafe impl<T: ?Sized> Constant for Unsealed<Arc<T>> {}
unsafe impl Constant for Range<usize> {}

unsafe impl Constant for str {
    fn list(&self, regions: &mut Regions) {
        regions.numbers.extend(addresses(self));
    }
}

unsafe impl<T: Constant> Constant for [T] {
    fn list_owned(&self, regions: &mut Regions) {
        self.iter().for_each(|item| item.list_owned(regions));
    }

    fn list(&self, regions: &mut Regions) {
        if T::is_number() {
            return regions.numbers.extend(addresses(self));
        }
        regions.layout.extend(addresses(self));
        self.list_owned(regions);
    }
}

unsafe impl<T: Constant, const N: usize> Constant for [T; N] {
    fn is_number() -> bool {
        T::is_number()
    }

    fn list_owned(&self, regions: &mut Regions) {
        self[..].list_owned(regions);
    }
}

unsafe impl<T: Constant> Constant for Option<T> {
    fn list_owned(&self, regions: &mut Regions) {
        self.as_slice().list_owned(regions);
    }
}

unsafe impl<A: Constant, B: Constant> Constant for (A, B) {
    fn list_owned(&self, regions: &mut Regions) {
        self.0.list_owned(regions);
        self.1.list_owned(regions);
    }
}

unsafe impl<T: Constant> Constant for Vec<T> {
    fn list_owned(&self, regions: &mut Regions) {
        self[..].list(regions);
    }
}

unsafe impl<T: Constant + ?Sized> Constant for Box<T> {
    fn list_owned(&self, regions: &mut Regions) {
        T::list(self, regions);
    }
}

unsafe impl<T: Constant + ?Sized> Constant for Arc<T> {
    fn list_owned(&self, regions: &mut Regions) {
        T::list(self, regions);
    }
}
