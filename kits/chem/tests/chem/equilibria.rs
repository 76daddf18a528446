//! Cases that trip equilibrium solvers, and what has no answer.

use oarsman_chem::Mode::{Hp, Tp};
use oarsman_chem::{Equilibrium, ErrorKind, Mode, Products, Reactants, Request, Solvers, Thermo};

use crate::conditions::assert_equilibrium;
use crate::support::{AIR, AIR_PRODUCTS, mutated, request, solve};

#[track_caller]
fn checked(mode: Mode, temperature: f64, reactants: &str, products: &str) -> Equilibrium {
    let answer = solve(mode, temperature, reactants, products).unwrap();
    assert_equilibrium(&request(mode, temperature, 101.325, reactants, products), &answer);
    answer
}

#[track_caller]
fn assert_refused(outcome: oarsman_chem::Result<Equilibrium>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind == kind && format!("{error}; {:?}", error.help).contains(words), "{error:?}");
}

#[test]
fn cold_carbon_dioxide_keeps_its_traces() {
    let answer = checked(Tp, 300.0, "1:CO2", "CO2 CO O2");
    assert!((answer.mole_fraction("O2") / 9.155e-31 - 1.0).abs() < 1e-3);
}

#[test]
fn decimal_amounts_that_balance_count_as_exact() {
    let [tenths, whole] = ["0.1:CH4,0.1:H2O,0.3:CO,0.35:O2", "2:CH4,2:H2O,6:CO,7:O2"]
        .map(|reactants| checked(Tp, 400.0, reactants, "CO2 H2O CO H2 O2 CH4").mole_fraction("O2"));
    assert!(whole < 1e-19 && (tenths / whole - 1.0).abs() < 1e-8);
}

#[test]
fn a_balance_can_force_a_product_to_zero() {
    assert_eq!(checked(Tp, 1500.0, "1:CH4,2:O2", "CO2 H2O O2 N2").mole_fraction("O2"), 0.0);
}

#[test]
fn the_gas_can_vanish() {
    assert_eq!(checked(Tp, 350.0, "1:H2O", "").mole_fraction("H2O(L)"), 1.0);
    assert_eq!(checked(Tp, 900.0, "1:CaO(cr),1:CO2", "").mole_fraction("CaCO3(cr)"), 1.0);
    assert_eq!(checked(Tp, 900.0, "1:C", "C(gr)").mole_fraction("C(gr)"), 1.0);
}

#[test]
fn fixed_enthalpy_can_end_in_boiling_or_melting() {
    let boiling = checked(Hp, 450.0, "1:H2O(L)", "");
    assert!((boiling.temperature - 373.5).abs() < 0.5 && (0.1..0.2).contains(&boiling.mole_fraction("H2O")));
    let melting = checked(Hp, 300.0, "2:AL(cr),2:O2,31:Ar", "");
    assert_eq!(melting.temperature, 2327.0);
    assert!(melting.mole_fraction("AL2O3(a)") > 0.01 && melting.mole_fraction("AL2O3(L)") > 0.01);
}

#[test]
fn the_end_of_a_phases_data_decides_no_answer() {
    assert!(checked(Hp, 298.15, "1:Mg(cr),1:O2,5:Ar", "").temperature > 2500.0);
    let burnt = solve(Tp, 250.0, "1:Mg(cr),1:O2", "O2 Mg(cr) MgO(cr)");
    assert_refused(burnt, ErrorKind::OutOfRange, "`MgO(cr)`");
    assert_refused(
        solve(Hp, 300.0, "2:AL(cr),2:O2,31:Ar", "Ar O2 AL ALO AL2O3(a)"),
        ErrorKind::OutOfRange,
        "2327",
    );
}

#[test]
fn a_gas_beyond_its_data_matters_only_if_there_is_some() {
    assert!(solve(Tp, 9000.0, AIR, AIR_PRODUCTS).unwrap().mole_fraction("N") > 0.5);
    assert_refused(solve(Tp, 9000.0, "1:H2O", "H2O H2 O2"), ErrorKind::OutOfRange, "`H2O`, 200 to 6000 K");
    assert_refused(solve(Tp, 30_000.0, AIR, ""), ErrorKind::OutOfRange, "200 to 20000 K");
    assert_refused(solve(Hp, 700.0, "1:H2O(L)", ""), ErrorKind::OutOfRange, "`H2O(L)`");
}

#[test]
fn ions_form_only_when_asked_for() {
    let neutral = request(Tp, 15_000.0, 101.325, "1:Ar", "");
    let plasma = Request { products: Products::AllWithIons, ..neutral.clone() };
    let [neutral, plasma] = [neutral, plasma].map(|it| oarsman_chem::solve(Thermo::builtin(), &it).unwrap());
    assert_eq!(neutral.mole_fractions.len(), 1);
    assert!(
        plasma.mole_fraction("e-") > 0.3
            && (plasma.mole_fraction("e-") - plasma.mole_fraction("Ar+")).abs() < 1e-9
    );
}

#[test]
fn products_that_cannot_hold_the_elements_are_refused() {
    assert_refused(solve(Tp, 1000.0, AIR, "O2 N2 CO2"), ErrorKind::Unbalanced, "reactants' AR");
    assert_refused(solve(Tp, 1000.0, "1:CH4,1:O2", "CO2 H2O O2"), ErrorKind::Unbalanced, "C, H and O");
    assert_refused(solve(Tp, 1000.0, "1:He", "O2"), ErrorKind::Unbalanced, "reactants' HE");
}

#[test]
fn an_unknown_species_gets_suggestions() {
    for (name, meant) in [
        ("co2", "CO2"),
        ("C02", "CO2"),
        ("C(g)", "C"),
        ("H3N", "NH3"),
        ("HCl", "HCL"),
        ("C2H2", "C2H2,acetylene"),
        ("isooctane", "C8H18,isooctane"),
        ("H2O(s)", "H2O(cr)"),
    ] {
        assert_refused(solve(Tp, 1000.0, "1:O2", name), ErrorKind::UnknownSpecies, &format!("`{meant}`"));
    }
}

#[test]
fn names_may_hold_commas() {
    let reactants: Reactants = "1:C4H4,1,3-cyclo-,2e0:O2, 0.5 : C2H2,acetylene 3:N2".parse().unwrap();
    assert_eq!(reactants.names, ["C4H4,1,3-cyclo-", "O2", "C2H2,acetylene", "N2"]);
    assert_eq!(reactants.moles, [1.0, 2.0, 0.5, 3.0]);
    let answer = solve(Tp, 3000.0, "1:CH4", "C2H2,acetylene,H2, H,H2").unwrap();
    assert_eq!(
        answer.mole_fractions.iter().map(|it| &*it.0).collect::<Vec<_>>(),
        ["C2H2,acetylene", "H2", "H"]
    );
    assert!("CH4:1,O2:2".parse::<Reactants>().is_err());
}

#[test]
fn threads_that_share_solvers_get_the_bits_of_a_fresh_one() {
    let solvers = Solvers::new(Thermo::builtin().clone());
    let ask = |offset: u32| {
        for step in 0..40 {
            let (temperature, fuel) =
                (f64::from(300 + 97 * step + offset), ["CH4", "H2", "NH3"][step as usize % 3]);
            let request = request(Tp, temperature, 50.0, &format!("{}:{fuel},2:O2", 1 + step % 4), "");
            assert_eq!(solvers.solve(&request), oarsman_chem::solve(Thermo::builtin(), &request));
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|offset| drop(scope.spawn(move || ask(offset)))));
}

#[test]
fn mutated_requests_get_an_answer_or_an_error() {
    let (mut random, mut answers) = (fastrand::Rng::with_seed(3), 0);
    let numbers =
        [0.0, -1.0, 1e-300, 1e-12, 300.0, 300.0, 2000.0, 2000.0, 1e9, 1e300, f64::NAN, f64::INFINITY];
    for _ in 0..1500 {
        let Ok(reactants) = mutated("1.00:CH4,2.00:O2,7.52:N2", &mut random).parse() else { continue };
        let list =
            if random.bool() { mutated("CO2 H2O N2 CO H2 O2 C(gr)", &mut random) } else { String::new() };
        let [temperature, pressure] = [(); 2].map(|()| random.choice(numbers).unwrap());
        let (mode, products) = (if random.bool() { Tp } else { Hp }, Products::new(&list, false));
        let request = Request { mode, temperature, pressure, reactants, products };
        match oarsman_chem::solve(Thermo::builtin(), &request) {
            Ok(answer) => answers += usize::from(answer.mole_fractions.iter().all(|it| it.1.is_finite())),
            Err(error) => assert_ne!(error.kind, ErrorKind::NotConverged, "{request:?}"),
        }
    }
    assert!(answers > 0);
}
