//! Builds a packet by putting numbers at their offsets.

pub(super) trait Field: Copy {
    fn bytes(self) -> impl AsRef<[u8]>;
}

macro_rules! fields {
    ($($number:ty),*) => {$(
        impl Field for $number {
            fn bytes(self) -> impl AsRef<[u8]> {
                self.to_le_bytes()
            }
        }
    )*};
}
fields!(u8, u16, i16, u32, i32, f32, f64);

/// It grows as needed, with zeros.
#[derive(Default)]
pub(super) struct Bytes(pub Vec<u8>);

impl Bytes {
    pub fn raw(&mut self, at: usize, bytes: &[u8]) -> &mut Self {
        self.grow(at + bytes.len()).0[at..][..bytes.len()].copy_from_slice(bytes);
        self
    }

    pub fn little(&mut self, at: usize, value: impl Field) -> &mut Self {
        self.raw(at, value.bytes().as_ref())
    }

    pub fn big(&mut self, at: usize, value: impl Field) -> &mut Self {
        let length = value.bytes().as_ref().len();
        self.little(at, value).0[at..][..length].reverse();
        self
    }

    /// Little-endian `f32`s, back to back.
    pub fn floats(&mut self, at: usize, values: &[f64]) -> &mut Self {
        values
            .iter()
            .enumerate()
            .fold(self, |bytes, (index, &value)| bytes.little(at + 4 * index, value as f32))
    }

    pub fn grow(&mut self, length: usize) -> &mut Self {
        self.0.resize(self.0.len().max(length), 0);
        self
    }
}
