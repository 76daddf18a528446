//! Working memory that starts on a cache line. A vector that straddles two lines is several times slower to store.

use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

const CACHE_LINE: usize = 64;

#[derive(Default)]
pub struct Aligned<T> {
    memory: Vec<T>,
    start: usize,
    length: usize,
}

impl<T: Pod> Aligned<T> {
    pub fn zeros(length: usize) -> Self {
        let memory = vec![T::zeroed(); length + CACHE_LINE / size_of::<T>()];
        let start = memory.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<T>();
        Self { memory, start, length }
    }

    /// What it then holds is arbitrary.
    pub fn set_length(&mut self, length: usize) {
        if self.start + length > self.memory.len() {
            *self = Self::zeros(length);
        }
        self.length = length;
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        &self.memory[self.start..][..self.length]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.memory[self.start..][..self.length]
    }
}
