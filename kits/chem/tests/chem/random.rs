//! Random cells. `OARSMAN_CHEM_SCALE=100` takes a hundred times as many.

use fastrand::Rng;
use oarsman_chem::{Equilibrium, ErrorKind, Mode, Problem, Products, Reactants, Request, Solver, Thermo};

use crate::conditions::assert_equilibrium;
use crate::support::{AIR, AIR_PRODUCTS};

const FLAME: &str = "H2 O2 H2O H O OH HO2 H2O2 O3 CO CO2 CH4 C CH3 HCO CH3OH C2H2,acetylene C2H4 C2H6 C2 C3 N2 N NO NO2 \
                     N2O NH3 NH2 NH HNO HCN CN HNCO";

fn scaled(count: usize) -> usize {
    count * std::env::var("OARSMAN_CHEM_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

fn spread(random: &mut Rng, low: f64, high: f64) -> f64 {
    low * (high / low).powf(random.f64())
}

/// As given, rescaled, a trace, or none.
fn moles(random: &mut Rng, given: &[f64]) -> Vec<f64> {
    let keeps_all = random.u8(..4) == 0;
    let mut factor = |place| match random.u8(..10) {
        _ if keeps_all => 1.0,
        0 if place > 0 => 0.0,
        1 => spread(random, 1e-12, 1e-2),
        2 => f64::from(random.u8(1..5)) / 2.0,
        _ => spread(random, 0.2, 5.0),
    };
    given.iter().enumerate().map(|(place, moles)| moles * factor(place)).collect()
}

/// Every answer must meet the conditions, and be the same in bulk as alone.
fn solve_all(mode: Mode, reactants: &str, products: Products, temperatures: (f64, f64), count: usize) {
    let (Reactants { names, moles: given }, mut random) =
        (reactants.parse().unwrap(), Rng::with_seed(count as u64));
    let problem = Problem { mode, reactants: names.clone(), products: products.clone() };
    let mut solver = Solver::new(Thermo::builtin(), &problem).unwrap();
    let cell = |_| {
        let state = vec![spread(&mut random, temperatures.0, temperatures.1), spread(&mut random, 1e-3, 1e5)];
        [state, moles(&mut random, &given)].concat()
    };
    let cells: Vec<Vec<f64>> = (0..scaled(count)).map(cell).collect();
    let width = 1 + solver.products().len();
    let mut answers = vec![0.0; cells.len() * width];
    let failures = solver.solve_cells(&cells.concat(), &mut answers);
    if let Some((place, error)) = failures.first() {
        panic!("{} failed, first {reactants} {:?}: {error}", failures.len(), cells[*place]);
    }
    for (place, (cell, answer)) in cells.iter().zip(answers.chunks(width)).enumerate() {
        let reactants = Reactants { names: names.clone(), moles: cell[2..].into() };
        let request =
            Request { mode, temperature: cell[0], pressure: cell[1], reactants, products: products.clone() };
        let mole_fractions =
            solver.products().iter().map(|it| it.name.clone()).zip(answer[1..].to_vec()).collect();
        let answer = Equilibrium { temperature: answer[0], pressure: cell[1], mole_fractions };
        assert_equilibrium(&request, &answer);
        if place % 8 == 0 {
            assert_eq!(oarsman_chem::solve(Thermo::builtin(), &request).unwrap(), answer);
        }
    }
}

fn listed(names: &str) -> Products {
    Products::new(names, false)
}

#[test]
fn gases_at_fixed_temperature() {
    solve_all(Mode::Tp, "1:CO2", listed("CO2 CO O2"), (200.0, 20_000.0), 2000);
    solve_all(Mode::Tp, AIR, listed(AIR_PRODUCTS), (200.0, 6000.0), 3000);
    solve_all(Mode::Tp, "1:CH4,2:O2,7.52:N2", listed(FLAME), (300.0, 6000.0), 2000);
}

#[test]
fn flames() {
    solve_all(Mode::Hp, "2:H2,1:O2", Products::All, (300.0, 2000.0), 1000);
    solve_all(Mode::Hp, "1:CH4,2:O2,7.52:N2", listed(FLAME), (400.0, 2000.0), 1000);
}

#[test]
fn soot_and_water() {
    let products = listed(&format!("{FLAME} C(gr) H2O(L) H2O(cr)"));
    solve_all(Mode::Tp, "1:CH4,1:O2,2:N2,1:H2O", products.clone(), (273.15, 5000.0), 700);
    solve_all(Mode::Hp, "1:C2H4,1:O2,2:N2", products.clone(), (600.0, 1000.0), 200);
    solve_all(Mode::Hp, "1:H2O(L),2:N2", products, (300.0, 550.0), 200);
}

#[test]
fn plasma() {
    solve_all(Mode::Tp, "1:O2,3.76:N2,0.04:Ar", Products::AllWithIons, (300.0, 6000.0), 300);
}

/// These may need data that there are not, but nothing else may go wrong.
#[test]
fn any_reactants_with_all_their_products() {
    let is_usual = |species: &&std::sync::Arc<oarsman_chem::Species>| {
        species.is_product
            && species.formula().all(|(element, _)| !["E", "IC", "IH", "IO"].contains(&element))
    };
    let all: Vec<_> = Thermo::builtin().species().iter().filter(is_usual).collect();
    let (mut random, mut solved, count) = (Rng::with_seed(7), 0, scaled(300));
    for _ in 0..count {
        let names: Vec<_> =
            (0..random.usize(1..=4)).map(|_| random.choice(&all).unwrap().name.clone()).collect();
        let moles = moles(&mut random, &vec![1.0; names.len()]);
        let request = Request {
            mode: if random.u8(..3) == 0 { Mode::Hp } else { Mode::Tp },
            temperature: spread(&mut random, 300.0, 5000.0),
            pressure: spread(&mut random, 1e-3, 1e5),
            reactants: Reactants { names, moles },
            products: if random.u8(..5) == 0 { Products::AllWithIons } else { Products::All },
        };
        match oarsman_chem::solve(Thermo::builtin(), &request) {
            Ok(answer) => assert_equilibrium(&request, &answer),
            Err(error) if error.kind == ErrorKind::OutOfRange => continue,
            Err(error) => panic!("{error}: {request:?}"),
        }
        solved += 1;
    }
    assert!(solved * 4 > count * 3, "{solved} of {count}");
}
