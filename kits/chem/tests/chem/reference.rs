//! Against cases that NASA's CEA solved and 200-digit arithmetic refined, and against real data files.

use std::collections::HashMap;

use oarsman_chem::{Mode, Thermo};

use crate::support::{reference_file, request};

#[test]
fn the_reference_cases_agree_down_to_their_traces() {
    let Some(path) = reference_file("equilibrium_open_refined.csv") else { return };
    let (mut cases, mut worst) = (0, (0f64, 0f64));
    for case in csv::Reader::from_path(path).unwrap().deserialize::<HashMap<String, String>>() {
        let case = case.unwrap();
        let (id, number) = (&case["id"], |column: &str| case[column].parse::<f64>().unwrap());
        let mode = case["mode"].parse().unwrap();
        let request = request(mode, number("T_K"), number("P_kPa"), &case["reactants"], &case["products"]);
        let answer =
            oarsman_chem::solve(Thermo::builtin(), &request).unwrap_or_else(|error| panic!("{id}: {error}"));
        worst.0 = worst.0.max((answer.temperature - number("T_out_K")).abs());
        for (name, expected) in case["mole_fractions"].split(' ').map(|pair| pair.split_once('=').unwrap()) {
            let (found, expected) = (answer.mole_fraction(name), expected.parse::<f64>().unwrap());
            worst.1 = worst.1.max((found - expected).abs() / (expected + 1e-290));
            assert!(worst.0 < 1e-4 && worst.1 < 1e-5, "{id}: {name} {found:e} for {expected:e}; {worst:?}");
        }
        cases += 1;
    }
    println!("at worst {:e} K, and {:e} of a mole fraction", worst.0, worst.1);
    assert_eq!(cases, 149);
}

#[test]
fn the_built_in_table_is_nasas_file() {
    let Some(path) = reference_file("thermo.inp") else { return };
    assert!(Thermo::load(&[path], None).unwrap().species() == Thermo::builtin().species());
}

#[test]
fn gri_mech_gives_canteras_flame() {
    let Some(path) = reference_file("gri30_thermo.dat") else { return };
    let thermo = Thermo::load(&[path], None).unwrap();
    assert_eq!(thermo.species().len(), 53);
    let answer =
        oarsman_chem::solve(&thermo, &request(Mode::Hp, 300.0, 101.325, "1:CH4,2:O2,7.52:N2", "")).unwrap();
    // From Cantera 3.2.0 with its gri30.yaml.
    assert!((answer.temperature - 2225.5246).abs() < 1e-3, "{}", answer.temperature);
}
