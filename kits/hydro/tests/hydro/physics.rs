//! Rays against numerical integration, and uncertainty against a Monte Carlo run.

use oarsman_hydro::generate::{Plan, Sonar};
use oarsman_hydro::ray::{LANES, Tracer};
use oarsman_hydro::vessel::Mount;
use oarsman_hydro::{Cast, Deviations, Order};

use crate::support::{corrections_of, line_of, mean_and_deviation, normal, process, small_plan, xtf_packets};

/// By small steps in depth. None if the ray turns.
fn integrate(points: &[(f64, f64)], angle: f64, mut time: f64) -> Option<(f64, f64)> {
    let (slowness, mut out) = (angle.sin() / points[0].1, 0.0);
    let below = (1e5, points[points.len() - 1].1);
    for (&(top, from), &(bottom, to)) in points.iter().zip(points[1..].iter().chain([&below])) {
        let steps = if from == to { 1 } else { ((bottom - top) * 200.0) as u32 + 40 };
        let height = (bottom - top) / f64::from(steps);
        for step in (0..steps).map(f64::from) {
            let speed = from + (to - from) * (step + 0.5) / f64::from(steps);
            let cosine = Some((1.0 - (slowness * speed).powi(2)).sqrt()).filter(|&cosine| cosine > 0.02)?;
            let share = (time * speed * cosine / height).min(1.0);
            out += share * height * slowness * speed / cosine;
            time -= height / (speed * cosine);
            if time <= 0.0 {
                return Some((out, top + height * (step + share)));
            }
        }
    }
    None
}

#[test]
fn rays_match_numerical_integration() {
    let (mut random, mut compared) = (fastrand::Rng::with_seed(1), 0);
    for layers in [1, 2, 7, 300, 5000] {
        let mut speed = 1500.0;
        let points = (0..layers).map(|layer| {
            speed += 25.0 * normal(&mut random) / f64::from(layers).sqrt();
            (100.0 * f64::from(layer) / f64::from(layers), speed)
        });
        let cast = Cast::new(None, points.collect()).unwrap();
        let mut tracer = Tracer::new(&cast);
        for _ in 0..200 {
            let (depth, measured) = (10.0 * random.f64(), cast.points()[0].1 + 3.0 * normal(&mut random));
            let (angle, time) = ((85.0 * random.f64()).to_radians(), 0.2 * random.f64());
            let below = cast.points().iter().copied().filter(|point| point.0 > depth);
            let path: Vec<_> = [(depth, measured)].into_iter().chain(below).collect();
            let Some((out, down)) = integrate(&path, angle, time) else { continue };
            let start = tracer.start(depth, Some(measured)).unwrap();
            let [x, y] = tracer.trace(&start, &[angle.sin(); LANES], &[time; LANES], 1).map(|lanes| lanes[0]);
            assert!(
                (x - out).hypot(depth + y - down) < 1e-4 + 4e-6 * out,
                "{layers} {angle}: {x} {y}, {out} {down}"
            );
            compared += 1;
        }
    }
    assert!(compared > 900);
}

#[test]
fn a_ray_that_turns_upward_gives_nothing() {
    let mut tracer =
        Tracer::new(&Cast::new(None, vec![(0.0, 1450.0), (5.0, 1455.0), (20.0, 1550.0)]).unwrap());
    let (start, sine) = (tracer.start(0.0, None).unwrap(), 80f64.to_radians().sin());
    let [early, late] = [0.01, 0.2].map(|time| tracer.trace(&start, &[sine; LANES], &[time; LANES], 1)[1][0]);
    assert!(early > 2.0 && late.is_nan());
}

/// Disturbs every measurement of a ping by its deviation, and processes it again.
fn check_against_monte_carlo(deviations: Deviations) {
    const TRIALS: usize = 1500;
    let plan = Plan { pings: 1, beams: 9, ..small_plan(Sonar::Qps) };
    let (line, mut corrections) = (line_of(&plan), corrections_of(&plan));
    corrections.vessel.uncertainty = deviations;
    let (ping, mut random) = (xtf_packets(&line, 28)[0], fastrand::Rng::with_seed(2));
    let mut error = |deviation: f64| deviation * normal(&mut random);
    let trials = (0..TRIALS).map(|_| {
        let (mut line, mut corrections) = (line.clone(), corrections.clone());
        for beam in line[ping + 256..].chunks_exact_mut(64).take(9) {
            for (at, change) in [(16, error(deviations.range) / 750.0), (32, error(deviations.angle))] {
                let value = f64::from_le_bytes(*beam[at..].first_chunk().unwrap()) + change;
                beam[at..at + 8].copy_from_slice(&value.to_le_bytes());
            }
        }
        let half_speed = f32::from_le_bytes(*line[ping + 32..].first_chunk().unwrap());
        line[ping + 32..][..4]
            .copy_from_slice(&(half_speed + error(deviations.surface_speed) as f32 / 2.0).to_le_bytes());
        let faster = error(deviations.profile_speed);
        let points = corrections.casts[0]
            .points()
            .iter()
            .step_by(4)
            .filter(|it| it.0 <= 3.0 || it.0 == 40.0)
            .map(|&(depth, speed)| (depth, speed + faster));
        corrections.casts = vec![Cast::new(None, points.collect()).unwrap()];
        let [roll, pitch, yaw] = [deviations.roll, deviations.pitch, deviations.heading].map(&mut error);
        let vessel = &mut corrections.vessel;
        vessel.motion_sensor = Some(Mount { roll, pitch, yaw, ..Mount::default() });
        vessel.antenna = Some([error(deviations.position), error(deviations.position), 0.0]);
        vessel.latency = Some(error(deviations.latency));
        vessel.waterline =
            Some(0.5 + error(deviations.heave) + error(deviations.waterline) + error(deviations.tide));
        process(&line, &corrections).soundings
    });
    let trials: Vec<_> = trials.collect();
    for (beam, (.., stated)) in process(&line, &corrections).soundings.iter().enumerate() {
        let values = |axis: usize| {
            trials.iter().map(move |it| [it[beam].2.easting, it[beam].2.northing, it[beam].2.depth][axis])
        };
        // The line runs east.
        let [along, across, down] =
            [0, 1, 2].map(|axis| mean_and_deviation(&values(axis).collect::<Vec<_>>()).1);
        let ratios =
            [stated.vertical_variance.sqrt() / down, stated.horizontal_variance.sqrt() / along.max(across)];
        println!("beam {beam}: stated over simulated {ratios:.3?}");
        assert!(ratios.iter().all(|ratio| (0.92..1.08).contains(ratio)), "beam {beam}: {ratios:?}");
    }
}

#[test]
fn uncertainty_matches_a_monte_carlo_run() {
    check_against_monte_carlo(Deviations::default());
    // Here the terms that vary across the swath are the largest.
    let precise =
        Deviations { position: 0.01, heave: 0.005, waterline: 0.0, tide: 0.0, ..Deviations::default() };
    check_against_monte_carlo(precise);
    check_against_monte_carlo(Deviations {
        heading: 0.02,
        roll: 0.02,
        profile_speed: 4.0,
        surface_speed: 2.0,
        ..precise
    });
}

#[test]
fn orders_have_the_limits_of_s44() {
    let met = |depth, vertical: f64, horizontal: f64| {
        Order::met(depth, (vertical / 1.96).powi(2), (horizontal / 2.45).powi(2))
    };
    assert_eq!([0.21, 0.22, 0.30, 0.57, 1.11].map(|vertical| met(20.0, vertical, 0.5)), Order::ALL);
    assert_eq!([0.99, 1.99, 5.99, 21.9, 22.1].map(|horizontal| met(20.0, 0.1, horizontal)), Order::ALL);
}
