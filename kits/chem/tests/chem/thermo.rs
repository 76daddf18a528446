//! Users' data files. The species are made up: X and its dimer, at constant heat capacity.

use oarsman_chem::{Mode, Thermo};

use crate::support::{mutated, request};

/// Name, atoms, Cp/R, and the constants of H/R and S/R.
const SPECIES: [(&str, f64, [f64; 3]); 2] = [("X", 1.0, [2.5, 9000.0, 4.0]), ("X2", 2.0, [3.5, 0.0, 3.0])];

fn chemkin() -> String {
    let record = |(name, atoms, [cp, h, s]): (&str, f64, [f64; 3])| {
        let numbers = [cp, 0.0, 0.0, 0.0, 0.0, h, s].repeat(2);
        let lines =
            numbers.chunks(5).map(|line| line.iter().map(|it| format!("{it:15.8E}")).collect::<String>());
        let title = format!("{name:24}X {atoms:3}{:15}G{:10.1}{:10.1}", "", 300.0, 5000.0);
        [title]
            .into_iter()
            .chain(lines)
            .zip(1..)
            .map(|(line, number)| format!("{line:79}{number}\n"))
            .collect::<String>()
    };
    format!(
        "ELEMENTS X END\nTHERMO ALL\n 300.0 1000.0 5000.0\n! made up\n{}END\nREACTIONS\n",
        SPECIES.map(record).concat()
    )
}

fn nasa() -> String {
    let record = |(name, atoms, [cp, h, s]): (&str, f64, [f64; 3])| {
        let line = |numbers: [f64; 5]| numbers.map(|it| format!("{it:16.9E}").replace('E', "D")).concat();
        format!(
            "{name:18}made up\n 1 {:7}X {atoms:6.2}{:32} 0{:13.5}{:15.3}\n{:11.3}{:11.3}7{}\n{}\n{}\n",
            "",
            "",
            atoms,
            0.0,
            300.0,
            5000.0,
            " -2.0 -1.0  0.0  1.0  2.0  3.0  4.0  0.0",
            line([0.0, 0.0, cp, 0.0, 0.0]),
            line([0.0, 0.0, 0.0, h, s]),
        )
    };
    format!(
        "thermo\n 200.0 1000.0 6000.0 20000.0\n{}END PRODUCTS\nEND REACTANTS\n",
        SPECIES.map(record).concat()
    )
}

/// The standard pressure that the answer for X2 = 2 X implies.
fn implied_pressure(thermo: &Thermo) -> f64 {
    let (t, answer) =
        (2000f64, oarsman_chem::solve(thermo, &request(Mode::Tp, 2000.0, 50.0, "1:X2", "")).unwrap());
    let [atom, dimer] = SPECIES.map(|(_, _, [cp, h, s])| cp * (1.0 - t.ln()) + h / t - s);
    50.0 * answer.mole_fraction("X").powi(2) / answer.mole_fraction("X2") / (dimer - 2.0 * atom).exp()
}

#[test]
fn each_format_has_its_own_standard_pressure() {
    for (text, stated, expected) in
        [(chemkin(), None, 101.325), (nasa(), None, 100.0), (chemkin(), Some(70.0), 70.0)]
    {
        assert!((implied_pressure(&Thermo::parse(&text, stated).unwrap()) - expected).abs() < 1e-6);
    }
}

#[test]
fn a_windows_file_adds_to_the_built_in_data() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("x.dat"), format!("\u{feff}{}", chemkin().replace('\n', "\r\n")));
    std::fs::write(&path, text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let thermo = Thermo::load(&["builtin".into(), path], None).unwrap();
    assert_eq!(thermo.species().len(), Thermo::builtin().species().len() + 2);
    assert!((implied_pressure(&thermo) - 101.325).abs() < 1e-6);
}

#[test]
fn a_bad_number_is_named_with_its_line() {
    let error = Thermo::parse(&chemkin().replacen("2.50000000E0", "2.5oooooooE0", 1), None).unwrap_err();
    assert!(error.message.starts_with("line 6: columns 1 to 15 hold `2.5o"), "{error}");
}

#[test]
fn mutated_files_are_read_or_refused() {
    let (mut random, texts, mut solved) = (fastrand::Rng::with_seed(5), [chemkin(), nasa()], 0);
    for text in texts.iter().cycle().take(4000) {
        if let Ok(thermo) = Thermo::parse(&mutated(text, &mut random), None) {
            let mode = if random.u8(..8) == 0 { Mode::Hp } else { Mode::Tp };
            solved +=
                usize::from(oarsman_chem::solve(&thermo, &request(mode, 2000.0, 50.0, "1:X2", "")).is_ok());
        }
    }
    assert!(solved > 100);
}
