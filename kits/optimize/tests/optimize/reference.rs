//! TSPLIB's and Taillard's instances, with their published optima.

use std::io::Write;
use std::path::PathBuf;

use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::Instance;
use oarsman_optimize::{Cost, Limits, Order, Plain, read_text};

struct Listed {
    file: String,
    text: String,
    size: usize,
    optimum: Cost,
    cost_in_given_order: Cost,
}

fn listed() -> Vec<Listed> {
    let Some(folder) =
        std::env::var_os("OARSMAN_REFERENCE_DATA").map(|it| PathBuf::from(it).join("optimize"))
    else {
        std::io::stderr()
            .write_all(b"SKIPPED optimize's reference tests: they need OARSMAN_REFERENCE_DATA\n")
            .unwrap();
        return Vec::new();
    };
    let row = |line: &str| {
        let cells: Vec<&str> = line.split('\t').collect();
        Listed {
            file: cells[0].into(),
            text: read_text(&folder.join(cells[0])).unwrap(),
            size: cells[1].split('x').next().unwrap().parse().unwrap(),
            optimum: cells[3].parse().unwrap(),
            cost_in_given_order: cells[4].parse().unwrap(),
        }
    };
    let table = read_text(&folder.join("optima.tsv")).unwrap();
    table.lines().skip(1).filter(|line| !line.contains("linhp318")).map(row).collect()
}

#[test]
fn every_file_is_read_with_the_right_costs() {
    for Listed { file, text, size, cost_in_given_order, .. } in listed() {
        let order: Order = (0..size as u32).collect();
        let cost = if file.starts_with("flowshop") {
            Shop::parse(&text, None).unwrap().makespan(&order)
        } else {
            Instance::parse(&text, None).unwrap().costs.of_tour(&order)
        };
        assert_eq!(cost, cost_in_given_order, "{file}");
    }
}

#[test]
fn the_quick_instances_have_their_published_optima() {
    let limits = Limits::default();
    for Listed { file, text, size, optimum, .. } in listed() {
        let solved = if file.starts_with("flowshop") && &*file < "flowshop/ta017" {
            Shop::parse(&text, None).unwrap().solve(&limits, Plain(limits))
        } else if file.ends_with("tsp") && !file.contains("p43") && (size <= 71 || file.contains("rbg")) {
            Instance::parse(&text, None).unwrap().costs.solve(&limits, Plain(limits))
        } else {
            continue;
        };
        assert_eq!((solved.best.unwrap().0, solved.proved), (optimum, true), "{file}");
    }
}
