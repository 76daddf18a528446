//! Numbers at unaligned places in a packet. Reading past its end gives None.

pub(crate) trait Number: Copy {
    fn from_le(bytes: &[u8]) -> Option<Self>;
    fn from_be(bytes: &[u8]) -> Option<Self>;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Number for $number {
            #[inline]
            fn from_le(bytes: &[u8]) -> Option<Self> {
                bytes.first_chunk().map(|bytes| Self::from_le_bytes(*bytes))
            }

            #[inline]
            fn from_be(bytes: &[u8]) -> Option<Self> {
                bytes.first_chunk().map(|bytes| Self::from_be_bytes(*bytes))
            }
        }
    )*};
}
numbers!(u8, i8, u16, i16, u32, i32, f32, f64);

pub(crate) trait Fields {
    fn little<T: Number>(&self, at: usize) -> Option<T>;
    fn big<T: Number>(&self, at: usize) -> Option<T>;
    /// `count` entries of `size` bytes each, if they are all there.
    fn entries(&self, at: usize, count: usize, size: usize) -> Option<std::slice::ChunksExact<'_, u8>>;

    /// A little-endian number, ready for arithmetic.
    #[inline]
    fn real<T: Number + Into<f64>>(&self, at: usize) -> Option<f64> {
        self.little::<T>(at).map(Into::into)
    }

    /// A little-endian count or length of 16 bits.
    #[inline]
    fn size(&self, at: usize) -> Option<usize> {
        self.little::<u16>(at).map(Into::into)
    }
}

impl Fields for [u8] {
    #[inline]
    fn little<T: Number>(&self, at: usize) -> Option<T> {
        T::from_le(self.get(at..)?)
    }

    #[inline]
    fn big<T: Number>(&self, at: usize) -> Option<T> {
        T::from_be(self.get(at..)?)
    }

    fn entries(&self, at: usize, count: usize, size: usize) -> Option<std::slice::ChunksExact<'_, u8>> {
        let bytes = self.get(at..)?.get(..count.checked_mul(size)?)?;
        (size > 0).then(|| bytes.chunks_exact(size))
    }
}
