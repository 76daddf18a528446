//! Measures how strongly a template's fringes show in a frame.

use crate::calibrate::Calibrator;
use crate::statistics::median_of;

const BOX: usize = 12;
/// A crest and a trough are taken from one block, so that the slope of the sky hardly enters.
const BLOCK: usize = 8 * BOX;
const MOST_BANDS: usize = 12;

/// For each block, the frame's difference between the template's crest and trough, over the template's own.
pub(super) fn ratios(mut calibrator: Calibrator, [width, height]: [usize; 2]) -> Vec<f32> {
    let rows = BLOCK.min(height);
    let (mut image, mut template, mut ratios) = (vec![0.0; rows * width], Vec::new(), Vec::new());
    for first in (0..=height - rows).step_by(BLOCK.max(height / MOST_BANDS)) {
        calibrator.rows(first, &mut image);
        template.clear();
        for y in first..first + rows {
            template.extend(calibrator.fringe.row(y).0.iter().map(|&stored| f32::from_be_bytes(stored)));
        }
        for left in (0..width).step_by(BLOCK) {
            let lefts = (left..width.min(left + BLOCK).saturating_sub(BOX - 1)).step_by(BOX);
            let corners = (0..rows / BOX).flat_map(|y| lefts.clone().map(move |x| y * BOX * width + x));
            let sums = corners.map(|corner| (corner, in_box(&template, width, corner).sum::<f32>()));
            let mut sums: Vec<_> = sums.filter(|(_, sum)| sum.is_finite()).collect();
            sums.sort_by(|one, other| one.1.total_cmp(&other.1));
            let [(trough, _), .., (crest, _)] = sums[..] else { continue };
            let depth = |pixels| {
                Some(median_of(in_box(pixels, width, crest))? - median_of(in_box(pixels, width, trough))?)
            };
            ratios.extend(depth(&image).zip(depth(&template)).map(|(seen, expected)| seen / expected));
        }
    }
    ratios
}

fn in_box(pixels: &[f32], width: usize, corner: usize) -> impl Iterator<Item = f32> {
    (0..BOX).flat_map(move |y| &pixels[corner + y * width..][..BOX]).copied()
}
