//! `oarsman simulate`, whose figures the simulator's own tests check.

use std::process::Command;

#[test]
fn a_scenario_gives_a_table_or_json_and_plots_and_a_bad_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let simulate = |scenario: &str, options: &[&str]| {
        std::fs::write(folder.path().join("lab.toml"), scenario).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_oarsman"));
        let output =
            command.current_dir(&folder).args(["simulate", "lab.toml"]).args(options).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    let scenario = "workers = [{ count = [1, 4] }]\njob = [{ name = '<fit>', tasks = 8, time = 10 }]";

    let (status, json) = simulate(scenario, &["--json", "--no-plots"]);
    let last: serde_json::Value = serde_json::from_str(json.lines().last().unwrap()).unwrap();
    assert_eq!((status, last["speed_up"].as_f64().unwrap().round()), (Some(0), 4.0));

    let (_, table) = simulate(scenario, &["--plots", "out"]);
    assert!(table.contains("SPEED-UP") && table.contains("20.0s"), "{table}");
    let plot =
        |subject| std::fs::read_to_string(folder.path().join(format!("out/lab-{subject}.svg"))).unwrap();
    assert!(plot("timeline").contains("&lt;fit&gt;") && plot("speed-up").contains("bound"));

    let (status, error) = simulate("seed = 'x'", &[]);
    assert!(status == Some(2) && error.contains("lab.toml") && error.contains("line 1"), "{error}");
}
