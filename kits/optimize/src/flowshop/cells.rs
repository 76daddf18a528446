//! Where a node keeps its numbers: in itself if they are few and small, which spares an allocation.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::bounds::{MACHINES_AT_ONCE, Time};

pub trait Cells:
    Clone + Serialize + DeserializeOwned + AsRef<[Self::Time]> + AsMut<[Self::Time]> + 'static
{
    const NAME: &str;
    type Time: Time;

    fn zeroed(len: usize) -> Self;

    /// With those that fill the number up.
    fn machines(real: usize) -> usize {
        real.next_multiple_of(MACHINES_AT_ONCE)
    }
}

/// Unless `MACHINES` is 0 it fixes their number, which lets the compiler unroll the loops over them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "Vec<u16>", try_from = "Vec<u16>")]
pub struct Inline<const N: usize, const MACHINES: usize>([u16; N]);

impl<const N: usize, const MACHINES: usize> Cells for Inline<N, MACHINES> {
    const NAME: &str = match MACHINES {
        0 => "flowshop-medium",
        1..=12 => "flowshop-narrow",
        _ => "flowshop-wide",
    };
    type Time = u16;

    fn zeroed(_: usize) -> Self {
        Self([0; N])
    }

    #[inline(always)]
    fn machines(real: usize) -> usize {
        if MACHINES == 0 { real.next_multiple_of(MACHINES_AT_ONCE) } else { MACHINES }
    }
}

impl Cells for Vec<u32> {
    const NAME: &str = "flowshop-large";
    type Time = u32;

    fn zeroed(len: usize) -> Self {
        vec![0; len]
    }
}

impl<const N: usize, const MACHINES: usize> AsRef<[u16]> for Inline<N, MACHINES> {
    fn as_ref(&self) -> &[u16] {
        &self.0
    }
}

impl<const N: usize, const MACHINES: usize> AsMut<[u16]> for Inline<N, MACHINES> {
    fn as_mut(&mut self) -> &mut [u16] {
        &mut self.0
    }
}

impl<const N: usize, const MACHINES: usize> From<Inline<N, MACHINES>> for Vec<u16> {
    fn from(cells: Inline<N, MACHINES>) -> Self {
        cells.0.into()
    }
}

impl<const N: usize, const MACHINES: usize> TryFrom<Vec<u16>> for Inline<N, MACHINES> {
    type Error = std::array::TryFromSliceError;

    fn try_from(cells: Vec<u16>) -> Result<Self, Self::Error> {
        cells[..].try_into().map(Self)
    }
}
