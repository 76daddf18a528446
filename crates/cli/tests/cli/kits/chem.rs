//! `oarsman chem`.

use std::collections::HashMap;
use std::io::Write;
use std::process::Stdio;

use crate::cluster::harness::{Cluster, Spawner};
use crate::support::{Sandbox, wait_until};

const CO2: [&str; 4] = ["--reactants", "1:CO2", "--products", "CO2 CO O2"];
const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/chem");

fn chem<'a>(line: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    ["chem"].into_iter().chain(line.split(' ')).chain(more.iter().copied()).collect()
}

/// Of CSV without quotes.
fn rows(text: &str) -> Vec<HashMap<&str, &str>> {
    let mut lines = text.lines().map(|line| line.split(','));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &[&str], words: &str) {
    let finished = sandbox.call(arguments);
    assert!(finished.code == Some(2) && finished.stderr.contains(words), "{finished:?}");
}

#[test]
fn solve_prints_a_table_or_json() {
    let sandbox = Sandbox::new();
    let answer = &sandbox.json(&chem("solve -T 3000 -P 101.325 --json", &CO2))[0];
    assert_eq!(answer["temperature"], 3000.0);
    assert!((answer["mole_fractions"]["CO2"].as_f64().unwrap() - 0.46184).abs() < 1e-5);
    let table = sandbox.ok(&chem("solve -T 300 --mode hp --reactants 1:CH4,2:O2,7.52:N2", &[]));
    assert!(table.starts_with("2224.86 K") && table.lines().nth(3).unwrap().starts_with("N2 "), "{table}");
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_sweep_prints_csv_and_draws() {
    let sandbox = Sandbox::new();
    let text = sandbox.ok(&chem("solve -T 1000..3000:1000 --plot co2.png", &CO2));
    assert_eq!(rows(&text).iter().map(|row| row["T_K"]).collect::<Vec<_>>(), ["1000.0", "2000.0", "3000.0"]);
    assert!(std::fs::read(sandbox.path("co2.png")).unwrap().starts_with(b"\x89PNG"));
}

#[test]
fn a_wrong_call_is_named_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.write("cells.csv", "T_K,P_kPa\n3000,100\n");
    for command in ["solve -T 3000", "field cells.csv -o out.csv"] {
        assert_refused(&sandbox, &chem(command, &["--reactants", "1:C02"]), "did you mean `CO2`");
        assert_refused(
            &sandbox,
            &chem(command, &["--reactants", "1:CH4", "--products", "H2"]),
            "cannot hold",
        );
    }
    assert_refused(&sandbox, &chem("solve -T 50", &CO2), "50 K is outside the data");
    assert_refused(&sandbox, &chem("field cells.csv", &[]), "give --reactants");
    assert_refused(&sandbox, &chem("field cells.csv -o ./cells.csv", &CO2), "it is an input");
    assert_refused(&sandbox, &chem("plate --cells 100000x2000 -o out", &[]), "at most");
    assert!(!sandbox.path("out.csv").exists() && !sandbox.path("out").exists());
}

#[test]
fn a_bad_cell_fails_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "cells.csv",
        "id,T_K,P_kPa\n=a,3000,100\nb,hot,100\nc,3000\nd,50,100\ne,3000,-1\nf,3000,100\n",
    );
    let finished = sandbox.call(&chem("field cells.csv -o out.csv --json", &CO2));
    assert_eq!(finished.code, Some(1));
    assert!(
        finished.stderr.contains("row 2: T_K is `hot`") && finished.stderr.contains("row 4: 50 K is outside")
    );
    assert!(finished.stdout.starts_with(r#"{"cells":6,"failed":4,"failures":[{"row":2,"#), "{finished:?}");
    let text = sandbox.read("out.csv");
    let rows = rows(&text);
    assert_eq!(
        rows.iter().map(|row| row["CO"] == "NaN").collect::<Vec<_>>(),
        [false, true, true, true, true, false]
    );
    assert_eq!((rows[0]["id"], rows[0]["CO"]), ("'=a", rows[5]["CO"]));
}

#[test]
fn rows_may_have_their_own_chemistry() {
    let sandbox = Sandbox::new();
    sandbox.write("cells.csv", "mode,T_K,products,n_H2\nhp,300,,2\n,3000,H2O O2,1\n");
    let text = sandbox.ok(&chem("field cells.csv -P 100 --reactants 1:O2", &[]));
    let alone = sandbox.ok(&chem("solve -T 300 -P 100 --mode hp --reactants 1:O2,2:H2 --json", &[]));
    let rows = rows(&text);
    assert!(alone.contains(&format!(r#""OH":{},"#, rows[0]["OH"])), "{alone} {text}");
    assert_eq!(rows[1]["OH"], "0.0");
    assert_eq!(sandbox.ok(&chem("field", &[&format!("{EXAMPLES}/flames.csv")])).lines().count(), 7);
}

#[test]
fn a_table_may_come_from_a_spreadsheet() {
    let sandbox = Sandbox::new();
    sandbox.write("clean.csv", "T_K,P_kPa\n2500.5,101.325\n");
    sandbox.write("saved.csv", "\u{feff}Cells of run 7;\r\n\r\nt_k;P_KPA\r\n2.500,5;101,325\r\n;\r\n");
    assert_eq!(sandbox.ok(&chem("field saved.csv", &CO2)), sandbox.ok(&chem("field clean.csv", &CO2)));
    sandbox.write("open.csv", "T_K;P_kPa\n2500;101,325\n");
    assert_refused(&sandbox, &chem("field open.csv", &CO2), "--decimal");
}

#[test]
fn a_killed_worker_changes_no_byte() {
    let cluster = Cluster::serving(&[]);
    let half: String = (0..30_000).map(|row| format!("{},100\n", 300 + row * 7919 % 5700)).collect();
    cluster.write("cells.csv", format!("T_K,P_kPa\n{half}{half}"));
    let expected = cluster.ok(&chem("field cells.csv", &CO2));

    let victim = cluster.worker("a", &[]);
    let mut command = cluster.command(&chem("field - --cluster", &CO2));
    command.stdin(Stdio::piped());
    let mut client = cluster.start("client", command);
    let mut stdin = client.0.stdin.take().unwrap();
    write!(stdin, "T_K,P_kPa\n{half}").unwrap();
    wait_until("answers stream out", || cluster.read("client.out").lines().count() > 1);
    write!(stdin, "{half}").unwrap();
    Spawner::of(&victim).kill();
    drop(stdin);
    let _other = cluster.worker("b", &[]);
    assert_eq!(client.exit_code(), Some(0));
    assert!(cluster.read("client.out") == expected);
}

#[test]
fn the_plate_has_the_exact_boundary_layer() {
    let sandbox = Sandbox::new();
    let frame =
        &sandbox.json(&chem("plate --cells 200x100 -o co2 --json", &[&format!("{EXAMPLES}/co2.toml")]))[0];
    assert!((frame["thickness_mm"].as_f64().unwrap() / 55.66 - 1.0).abs() < 0.01, "{frame}");
    for name in ["temperature", "species", "outlet", "boundary-layer"] {
        assert!(sandbox.path(&format!("co2/{name}.png")).exists());
    }
    let vtk = std::fs::read(sandbox.path("co2/plate.vtk")).unwrap();
    let at_outlet = |array: &str| {
        let heading = format!("\n{array} 1 20000 float\n");
        let start =
            vtk.windows(heading.len()).position(|it| it == heading.as_bytes()).unwrap() + heading.len();
        f32::from_be_bytes(vtk[start + 4 * (20 * 200 + 199)..][..4].try_into().unwrap())
    };
    let alone = &sandbox.json(&chem(&format!("solve -T {} --json", at_outlet("T_K")), &CO2))[0];
    assert!(
        (alone["mole_fractions"]["CO"].as_f64().unwrap() / f64::from(at_outlet("CO")) - 1.0).abs() < 1e-5
    );
}

#[test]
fn the_plate_writes_every_so_many_steps_in_three_dimensions() {
    let sandbox = Sandbox::new();
    let line = "plate --cells 20x20x5 --steps 3 --every 2 -o air --json";
    let frames = sandbox.json(&chem(line, &[&format!("{EXAMPLES}/air.toml")]));
    assert_eq!(frames.iter().map(|it| it["step"].clone()).collect::<Vec<_>>(), [2, 3]);
    assert!(
        frames[0]["thickness_mm"].as_f64() < frames[1]["thickness_mm"].as_f64() && frames[1]["cells"] == 2000
    );
    assert!(sandbox.read("air/plate.vtk.series").contains("plate-0003.vtk"));
}
