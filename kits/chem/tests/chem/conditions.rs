//! Checks an answer against the conditions of equilibrium, with none of the solver's methods.

use std::collections::BTreeMap;

use oarsman_chem::{Equilibrium, Mode, Request, Species, Thermo};

type Atoms<'a> = BTreeMap<&'a str, f64>;

#[track_caller]
pub fn assert_equilibrium(request: &Request, answer: &Equilibrium) {
    if let Err(fault) = check(request, answer) {
        let present: Vec<_> = answer.mole_fractions.iter().filter(|(_, share)| *share > 1e-9).collect();
        panic!("{fault}\n{request:?}\n{} K {present:?}", answer.temperature);
    }
}

fn check(request: &Request, answer: &Equilibrium) -> Result<(), String> {
    let species = |name: &str| &**Thermo::builtin().get(name).unwrap();
    let names = request.reactants.names.iter();
    let reactants: Vec<_> =
        names.map(|name| species(name)).zip(request.reactants.moles.iter().copied()).collect();
    let mut products: Vec<_> =
        answer.mole_fractions.iter().map(|(name, share)| (species(name), *share)).collect();
    products.sort_by(|a, b| b.1.total_cmp(&a.1));
    if products.iter().any(|it| it.1 < 0.0)
        || (products.iter().map(|it| it.1).sum::<f64>() - 1.0).abs() > 1e-12
    {
        return Err("the mole fractions are not shares of one".into());
    }

    let (given, held) = (atoms(&reactants), atoms(&products));
    let nuclei = |atoms: &Atoms| atoms.iter().filter(|it| *it.0 != "E").map(|it| it.1).sum::<f64>();
    let moles = nuclei(&given) / nuclei(&held);
    for element in given.keys().chain(held.keys()) {
        let [given, held] = [&given, &held].map(|atoms| atoms.get(element).copied().unwrap_or(0.0));
        if (held * moles - given).abs() > if *element == "E" { 1e-9 * moles } else { 1e-7 * given } {
            return Err(format!("{given} of {element} became {}", held * moles));
        }
    }
    if request.mode == Mode::Hp {
        let enthalpy =
            |all: &[(&Species, f64)], t| all.iter().map(|(it, n)| it.enthalpy(t) * t * n).sum::<f64>();
        let excess =
            enthalpy(&products, answer.temperature) - enthalpy(&reactants, request.temperature) / moles;
        if excess.abs() > 2e-2 {
            return Err(format!("H/R is off by {excess} K"));
        }
    }
    check_potentials(&products, answer)
}

fn atoms<'a>(mixture: &[(&'a Species, f64)]) -> Atoms<'a> {
    let mut atoms = Atoms::new();
    for (species, moles) in mixture {
        species.formula().for_each(|(element, count)| *atoms.entry(element).or_default() += count * moles);
    }
    atoms
}

/// Eliminates the species in turn. One that those before can make must have their chemical potential, or more if absent.
fn check_potentials(products: &[(&Species, f64)], answer: &Equilibrium) -> Result<(), String> {
    let gas: f64 = products.iter().filter(|(it, _)| it.is_gas).map(|it| it.1).sum();
    let t = answer.temperature;
    // On a step in enthalpy two phases coexist, whose fits agree only so well.
    let is_melting = products.iter().any(|(it, share)| *share > 0.0 && !it.is_gas && it.range().1 == t);
    let tolerance = if is_melting { 0.1 } else { 1e-5 };
    let (mut pivots, mut vapour) = (Vec::<(&str, Atoms, f64)>::new(), 0.0);
    for &(species, share) in products {
        let (is_present, (low, high)) = (share > 1e-280, species.range());
        let mut potential = species.gibbs(t);
        if species.is_gas {
            potential += (answer.pressure / 100.0 * if is_present { share / gas } else { 1.0 }).ln();
        } else if !is_present && !(low..=high).contains(&t) {
            continue;
        }
        let mut rest: Atoms = species.formula().collect();
        for (element, row, row_potential) in &pivots {
            let factor = rest.get(element).copied().unwrap_or(0.0) / row[element];
            row.iter().for_each(|(element, count)| *rest.entry(element).or_default() -= factor * count);
            potential -= factor * row_potential;
        }
        match rest.iter().find(|(_, count)| count.abs() > 1e-9) {
            Some((&element, _)) if is_present => pivots.push((element, rest, potential)),
            Some(_) => {}
            None if is_present && potential.abs() < tolerance => {}
            None if !is_present && species.is_gas && gas == 0.0 => vapour += (-potential).exp(),
            None if !is_present && potential > if species.is_gas { 400.0 } else { -tolerance } => {}
            None => return Err(format!("{} at {share} is {potential} RT off", species.name)),
        }
    }
    if vapour > 1.0 + tolerance { Err("a gas would form".into()) } else { Ok(()) }
}
