//! The two inner loops of [`super::bounds`] for 16-bit times, which the compiler's own vectors take thrice as long for.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::bounds::{Block, Job, MACHINES_AT_ONCE, Pair, Survey};

#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn bound(block: &mut Block<u16>, free: &[Pair<u16>], rests: &[Pair<u16>], cutoff: u16) -> Survey {
    let everywhere = |pair: Pair<u16>| _mm256_set1_epi32(cast(pair));
    let [mut leaves, mut bounds] = [[_mm256_setzero_si256(); 2]; 2];
    let times = block.times[..free.len()].as_chunks::<MACHINES_AT_ONCE>().0;
    for ((times, free), rests) in times.iter().zip(groups(free)).zip(groups(rests)) {
        for machine in 0..MACHINES_AT_ONCE {
            let (free, rest) = (everywhere(free[machine]), everywhere(rests[machine]));
            let times: [__m256i; 2] = cast(times[machine]);
            for half in 0..2 {
                let starts = _mm256_max_epu16(leaves[half], free);
                bounds[half] = _mm256_max_epu16(bounds[half], _mm256_add_epi16(starts, rest));
                leaves[half] = _mm256_add_epi16(starts, times[half]);
            }
        }
    }
    block.bounds = cast(bounds);
    // Packing goes by halves of a vector, so two shuffles put the lanes in order, the front's before the back's.
    let below = bounds.map(|bounds| _mm256_cmpgt_epi16(everywhere([cutoff; 2]), bounds));
    let by_end = _mm_setr_epi8(0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15);
    let below = _mm256_shuffle_epi8(_mm256_packs_epi16(below[0], below[1]), _mm256_set_m128i(by_end, by_end));
    let below = _mm256_permutevar8x32_epi32(below, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    let survivors = _mm256_movemask_epi8(below).cast_unsigned() & (u32::from(block.open) * 0x1_0001);
    let mut lean = _mm256_setzero_si256();
    for (half, bounds) in bounds.into_iter().enumerate() {
        let bits = cast::<[u32; 8], _>(std::array::from_fn(|lane| 1 << (8 * half + lane)));
        let differences = _mm256_madd_epi16(bounds, everywhere([u16::MAX, 1]));
        lean = _mm256_add_epi32(
            lean,
            _mm256_sign_epi32(differences, _mm256_and_si256(everywhere([block.open, 0]), bits)),
        );
    }
    let lean = _mm_add_epi32(_mm256_castsi256_si128(lean), _mm256_extracti128_si256::<1>(lean));
    let lean = _mm_add_epi32(lean, _mm_shuffle_epi32::<0b1110>(lean));
    let lean = _mm_cvtsi128_si32(_mm_add_epi32(lean, _mm_shuffle_epi32::<1>(lean)));
    Survey { survivors, lean: lean.into() }
}

/// A job starts on a machine at its head plus its largest delay so far, and such a running maximum suits vectors.
#[target_feature(enable = "avx2")]
#[inline]
pub(super) fn place(job: &Job<u16>, end: usize, free: &mut [Pair<u16>], rests: &mut [Pair<u16>]) {
    let this_end = _mm_set1_epi32(0xffff << (16 * end));
    let mirror = _mm_setr_epi8(14, 15, 12, 13, 10, 11, 8, 9, 6, 7, 4, 5, 2, 3, 0, 1);
    let (free, rests) =
        (free.as_chunks_mut::<MACHINES_AT_ONCE>().0, rests.as_chunks_mut::<MACHINES_AT_ONCE>().0);
    let count = free.len();
    let (times, heads, rests) =
        (&groups(&job.times)[..count], &groups(&job.heads)[..count], &mut rests[..count]);
    let mut earlier = _mm_setzero_si128();
    for group in 0..count {
        let own = _mm_sub_epi16(cast(free[group]), cast(heads[group]));
        let delays = _mm_max_epi16(own, _mm_slli_si128::<4>(own));
        let delays = _mm_max_epi16(_mm_max_epi16(delays, _mm_slli_si128::<8>(delays)), earlier);
        earlier = _mm_shuffle_epi32::<0xff>(delays);
        let waits = _mm_and_si128(_mm_sub_epi16(delays, own), this_end);
        let work = _mm_and_si128(cast(times[group]), this_end);
        free[group] = cast(_mm_add_epi16(cast(free[group]), _mm_add_epi16(waits, work)));
        rests[group] = cast(_mm_sub_epi16(cast(rests[group]), work));
        let mirrored = &mut rests[count - 1 - group];
        *mirrored = cast(_mm_add_epi16(cast(*mirrored), _mm_shuffle_epi8(waits, mirror)));
    }
}

#[inline]
fn groups(pairs: &[Pair<u16>]) -> &[[Pair<u16>; MACHINES_AT_ONCE]] {
    pairs.as_chunks().0
}
