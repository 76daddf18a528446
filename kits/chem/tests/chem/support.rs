use std::io::Write;
use std::path::PathBuf;

use oarsman_chem::{Equilibrium, Mode, Products, Request, Result, Thermo};

pub const AIR: &str = "1:O2,3.73:N2,0.0444:Ar,0.00181:CO2";
pub const AIR_PRODUCTS: &str = "CO2 CO O2 N2 O3 NO N2O NO2 O N Ar C";

pub fn request(mode: Mode, temperature: f64, pressure: f64, reactants: &str, products: &str) -> Request {
    let (reactants, products) = (reactants.parse().unwrap(), Products::new(products, false));
    Request { mode, temperature, pressure, reactants, products }
}

/// At one atmosphere.
pub fn solve(mode: Mode, temperature: f64, reactants: &str, products: &str) -> Result<Equilibrium> {
    oarsman_chem::solve(Thermo::builtin(), &request(mode, temperature, 101.325, reactants, products))
}

/// Says past the test harness's capture that the test is skipped if the file is not there.
pub fn reference_file(name: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("OARSMAN_REFERENCE_DATA").map(PathBuf::from);
    let path = folder.map(|folder| folder.join("chem").join(name)).filter(|path| path.exists());
    if path.is_none() {
        let note =
            format!("SKIPPED {}: it needs OARSMAN_REFERENCE_DATA\n", std::thread::current().name().unwrap());
        std::io::stderr().write_all(note.as_bytes()).unwrap();
    }
    path
}

/// A few random cuts, copies and overwrites.
pub fn mutated(text: &str, random: &mut fastrand::Rng) -> String {
    const WORDS: [&str; 14] =
        ["0", "9", "-", ".", " ", "\n", ",", ":", "e99", "nan", "inf", "é", "&", "99999999"];
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..random.usize(1..4) {
        let (at, word) = (random.usize(..=bytes.len()), random.choice(WORDS).unwrap());
        let length = [word.len(), 0, random.usize(..100)][random.usize(..3)];
        bytes.splice(at..bytes.len().min(at + length), word.bytes());
    }
    String::from_utf8_lossy(&bytes).into()
}
