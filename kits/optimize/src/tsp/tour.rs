//! A round trip in an array, whose changes can be taken back.

use crate::Order;

pub(super) struct Tour {
    cities: Order,
    places: Vec<u32>,
    /// Reversing the shorter part and turning the whole round is the same as reversing the longer.
    is_turned: bool,
    /// The ends of each path that was reversed.
    journal: Vec<(usize, usize)>,
}

impl Tour {
    pub fn new(cities: Order) -> Self {
        let mut places = vec![0; cities.len()];
        (0..).zip(&cities).for_each(|(place, &city)| places[city as usize] = place);
        Self { cities, places, is_turned: false, journal: Vec::new() }
    }

    pub fn order(&self) -> Order {
        if self.is_turned { self.cities.iter().rev().copied().collect() } else { self.cities.clone() }
    }

    /// The city after this one, or before it.
    #[inline]
    pub fn beside(&self, city: usize, forward: bool) -> usize {
        let (place, len) = (self.places[city] as usize, self.cities.len());
        let place = if forward == self.is_turned { place + len - 1 } else { place + 1 };
        self.cities[if place >= len { place - len } else { place }] as usize
    }

    #[inline]
    pub fn steps(&self, from: usize, to: usize, forward: bool) -> usize {
        let (from, to) = (self.places[from] as usize, self.places[to] as usize);
        let (from, to) = if forward == self.is_turned { (to, from) } else { (from, to) };
        if to >= from { to - from } else { to + self.cities.len() - from }
    }

    /// Replaces the edge from `a` to `b`, and the one that leaves `c` in the same direction, by `a`–`c` and its mate.
    pub fn exchange(&mut self, a: usize, b: usize, c: usize) {
        if self.beside(a, true) == b { self.reverse(b, c) } else { self.reverse(c, b) }
    }

    pub fn reverse(&mut self, from: usize, to: usize) {
        self.journal.push((from, to));
        self.flip(from, to);
    }

    fn flip(&mut self, from: usize, to: usize) {
        let len = self.cities.len();
        let mut count = self.steps(from, to, true) + 1;
        let (first, last) = if self.is_turned { (to, from) } else { (from, to) };
        let (mut low, mut high) = (self.places[first] as usize, self.places[last] as usize);
        if 2 * count > len {
            (low, high, count, self.is_turned) =
                ((high + 1) % len, (low + len - 1) % len, len - count, !self.is_turned);
        }
        for _ in 0..count / 2 {
            self.cities.swap(low, high);
            self.places[self.cities[low] as usize] = low as u32;
            self.places[self.cities[high] as usize] = high as u32;
            low = if low + 1 == len { 0 } else { low + 1 };
            high = if high == 0 { len - 1 } else { high - 1 };
        }
    }

    pub fn changes(&self) -> usize {
        self.journal.len()
    }

    pub fn undo_to(&mut self, changes: usize) {
        while self.journal.len() > changes
            && let Some((from, to)) = self.journal.pop()
        {
            self.flip(to, from);
        }
    }

    pub fn keep(&mut self) {
        self.journal.clear();
    }
}
