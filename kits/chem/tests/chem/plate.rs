use oarsman_chem::plate::{BoundaryLayer, Case, Heat};

use crate::support::mutated;

fn theta(case: &Case, steps: u32, seconds: f64) -> Vec<f64> {
    let mut heat = Heat::new(case);
    (0..steps).for_each(|_| heat.advance(seconds / f64::from(steps)));
    heat.theta()
}

fn with_cells(cells: &[usize]) -> Case {
    Case { cells: cells.into(), ..Case::default() }
}

#[test]
fn the_thickness_converges_to_the_exact_one() {
    let errors = [25, 100, 400].map(|up| {
        let case = with_cells(&[2 * up, up]);
        (BoundaryLayer::new(&case, &theta(&case, 1, f64::INFINITY)).thickness() / 55.66e-3 - 1.0).abs()
    });
    assert!(
        errors[0] > errors[1] && errors[1] > errors[2] && errors[1] < 0.01 && errors[2] < 0.002,
        "{errors:?}"
    );
}

#[test]
fn from_a_cold_start_the_layer_grows_as_in_a_gas_at_rest() {
    let case = with_cells(&[40, 200]);
    let thickness = BoundaryLayer::new(&case, &theta(&case, 200, 3.0)).thickness();
    assert!((thickness / BoundaryLayer::exact(&case, case.length, 3.0) - 1.0).abs() < 0.005, "{thickness}");
}

/// Face by face, as the scheme is defined.
#[test]
fn every_cell_of_a_duct_balances_its_heat() {
    let case = Case { velocity: 2e-4, ..with_cells(&[6, 5, 4]) };
    let (theta, counts, spacing) = (theta(&case, 1, 50.0), case.counts(), case.spacing());
    let strides = [1, counts[0], counts[0] * counts[1]];
    for (cell, &own) in theta.iter().enumerate() {
        let mut gain = -own / 50.0;
        for (axis, is_ahead) in (0..3).flat_map(|axis| [(axis, false), (axis, true)]) {
            let (place, size) = (cell / strides[axis] % counts[axis], spacing[axis]);
            let (other, distance) = match is_ahead {
                true if place + 1 < counts[axis] => (theta[cell + strides[axis]], size),
                false if place > 0 => (theta[cell - strides[axis]], size),
                true if axis == 0 => (own, size),
                _ => (f64::from(axis == 1 && !is_ahead), size / 2.0),
            };
            let outward = if is_ahead { case.velocity } else { -case.velocity };
            gain -= match axis {
                0 => outward * (own + (own - other) / (outward * distance / case.diffusivity).exp_m1()),
                _ => case.diffusivity * (own - other) / distance,
            } / size;
        }
        assert!(gain.abs() < 1e-13, "cell {cell} gains {gain}");
    }
}

#[test]
fn mutated_cases_are_run_or_refused() {
    let text = include_str!("../../../../examples/chem/air.toml").replace("[200, 100, 25]", "[4, 3, 2]");
    let (mut random, mut runs) = (fastrand::Rng::with_seed(9), 0);
    for _ in 0..2000 {
        let Ok(case) = Case::parse(&mutated(&text, &mut random)) else { continue };
        if case.check().is_ok() && case.cells.iter().product::<usize>() < 1000 {
            assert!(theta(&case, 1, f64::INFINITY).iter().all(|theta| (0.0..=1.0).contains(theta)));
            runs += 1;
        }
    }
    assert!(runs > 100);
}
