//! Robust averages.

/// Reorders the values, none of which may be NaN.
pub fn median(values: &mut [f32]) -> Option<f32> {
    if values.is_empty() {
        return None;
    }
    let is_even = values.len().is_multiple_of(2);
    let (below, &mut upper, _) = values.select_nth_unstable_by(values.len() / 2, f32::total_cmp);
    Some(if is_even { upper.midpoint(below.iter().copied().fold(f32::MIN, f32::max)) } else { upper })
}

/// The median of those values that are finite.
pub fn median_of(values: impl IntoIterator<Item = f32>) -> Option<f32> {
    median(&mut values.into_iter().filter(|value| value.is_finite()).collect::<Vec<_>>())
}

/// `sorted` must not be empty.
pub fn quantile(sorted: &[f32], fraction: f32) -> f32 {
    let place = fraction * (sorted.len() - 1) as f32;
    let below = place as usize;
    let (low, high) = (sorted[below], sorted[(below + 1).min(sorted.len() - 1)]);
    low + (high - low) * (place - below as f32)
}

/// Half the range that holds the middle 68%, which for normal noise is its standard deviation.
pub fn spread(sorted: &[f32]) -> f32 {
    (quantile(sorted, 0.84) - quantile(sorted, 0.16)) / 2.0
}

/// What is left after three rounds of keeping the values within three spreads of their median.
pub fn clipped(mut sorted: &[f32]) -> &[f32] {
    for _ in 0..3 {
        if sorted.len() < 3 {
            break;
        }
        let (middle, reach) = (quantile(sorted, 0.5), 3.0 * spread(sorted));
        if middle - reach <= sorted[0] && sorted[sorted.len() - 1] <= middle + reach {
            break;
        }
        let start = sorted.partition_point(|&value| value < middle - reach);
        sorted = &sorted[start..sorted.partition_point(|&value| value <= middle + reach).max(start)];
    }
    sorted
}

/// The median of the values that survive clipping.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub value: f32,
    pub spread: f32,
    pub count: usize,
}

impl Estimate {
    pub fn of(values: impl IntoIterator<Item = f32>) -> Option<Self> {
        let mut values: Vec<f32> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_unstable_by(f32::total_cmp);
        let kept = Some(clipped(&values)).filter(|kept| !kept.is_empty())?;
        Some(Self { value: quantile(kept, 0.5), spread: spread(kept), count: kept.len() })
    }
}
