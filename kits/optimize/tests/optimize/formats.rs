//! What the readers take, and what they say about the rest.

use oarsman_optimize::flowshop::Shop;
use oarsman_optimize::tsp::{Costs, Instance};

const POINTS: &str = "NAME : a\nTYPE: TSP\nDIMENSION : 3\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n1 0 0\n2 3 4\n3 0 2.5e0\nEOF\n";
const NAMED: &str = "Distances\n\n;Ash;\"Elm; upper\";Oak\nAsh;;1,5;2\n\"Elm; upper\";3;;4\nOak;5;6;\n;;;\n";
const TAILLARD: &str =
    "jobs, machines, seed, bounds :\r\n 3 2 77 1 1\r\nprocessing times :\r\n 1 2 3\r\n 4 5 6\r\n";

fn explicit(layout: &str, numbers: &str) -> String {
    format!(
        "TYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT: {layout}\nEDGE_WEIGHT_SECTION\n{numbers}\n"
    )
}

fn costs(text: &str) -> Costs {
    Instance::parse(text, None).unwrap_or_else(|error| panic!("{text:?}: {error}")).costs
}

#[test]
fn every_layout_gives_the_same_matrix() {
    let expected = Costs::new(4, vec![0, 1, 2, 3, 1, 0, 4, 5, 2, 4, 0, 6, 3, 5, 6, 0]);
    for (layouts, numbers) in [
        (["FULL_MATRIX", "full_matrix"], "9 1 2\n3 1 99999999999 4 5 2 4 0 6 3 5 6 0"),
        (["UPPER_ROW", "LOWER_COL"], "1 2 3 4 5 6"),
        (["LOWER_ROW", "UPPER_COL"], "1 2 4 3 5 6"),
        (["UPPER_DIAG_ROW", "LOWER_DIAG_COL"], "0 1 2 3 0 4 5 0 6 0"),
        (["LOWER_DIAG_ROW", "UPPER_DIAG_COL"], "0 1 0 2 4 0 3 5 6 0"),
    ] {
        layouts.iter().for_each(|layout| assert_eq!(costs(&explicit(layout, numbers)), expected, "{layout}"));
    }
}

#[test]
fn distances_are_rounded_as_each_type_says() {
    for (kind, expected) in
        [("EUC_2D", [5, 3]), ("CEIL_2D", [5, 3]), ("MAN_2D", [7, 3]), ("MAX_2D", [4, 3]), ("ATT", [2, 1])]
    {
        let costs = costs(&POINTS.replace("EUC_2D", kind));
        assert_eq!([costs.between(0, 1), costs.between(0, 2)], expected, "{kind}");
    }
}

#[test]
fn a_matrix_may_be_saved_in_many_ways() {
    let expected = Costs::new(3, vec![0, 1, 2, 3, 0, 4, 5, 6, 0]);
    for text in [
        "0 1 2\n3 0 4\n5 6 0",
        "3\r0\t1\t2\r3\t0\t4\r5\t6\t0\r",
        "# costs\ninf, 1.0, 2e0\n3, inf, 4\n5, 6, inf\n",
        "a,b,c\n0,1,2\n3,0,4\n5,6,0\n",
        "0,1,2\n0,1,2\n3,0,4\n5,6,0\n",
        ",0,1,2\n0,0,1,2\n1,3,0,4\n2,5,6,0\n",
        "from,1,2,3\n1,0,1,2\n2,3,0,4\n3,5,6,0\n",
        "id,a,b,c\n7,0,1,2\n8,3,0,4\n9,5,6,0\n",
        "My trip, 2024\na,-,1,2\nb,3,-,4\nc,5,6,-\n",
        ",1,2\n3,,4\n5,6,\n",
    ] {
        assert_eq!(costs(text), expected, "{text}");
    }
    let named = Instance::parse(NAMED, None).unwrap();
    assert_eq!((named.decimals, named.costs.between(0, 1), named.costs.between(2, 1)), (1, 15, 60));
    assert_eq!(named.names.unwrap(), ["Ash", "Elm; upper", "Oak"]);
    assert_eq!(
        [costs("0").cities(), costs("0 7\n8 0").cities(), costs("1\n0").cities(), costs("0,1\n1,0").cities()],
        [1, 2, 1, 2]
    );
}

#[test]
fn a_bad_instance_is_named_with_its_line() {
    for (text, message) in [
        (explicit("UPPER_ROW", "1 2 3\n4"), "line 7: the matrix ends after 4 of the 6 costs"),
        (explicit("UPPER_ROW", "1 2 3\n4 5 6\n7"), "line 8: the matrix goes on past"),
        (explicit("UPPER_ROW", "1 2 3\n4 5 3000000000"), "line 7: a cost of 3e9 would overflow"),
        (explicit("UPPER_ROW", "1 2 3.5"), "line 6: `3.5` is not a whole number"),
        (explicit("DIAGONAL", ""), "line 4: EDGE_WEIGHT_FORMAT `DIAGONAL` is not supported"),
        (
            POINTS.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"),
            "line 9: the section `FIXED_EDGES_SECTION` is not",
        ),
        (POINTS.replace(": 3", ": 4"), "line 8: the section ends after 3 of 4 cities"),
        (POINTS.replace(": 3", ": 2"), "line 8: city 3 is not one of 1 to 2"),
        (POINTS.replace(": 3", ": 4000000000"), "line 3: there must be 1 to 5000 cities"),
        (POINTS.replace("3 0 2", "2 0 2"), "line 8: city 2 is on line 7 too"),
        (POINTS.replace("3 4", "3e300 4"), "line 7: a cost of inf would overflow"),
        (POINTS.replace("TSP", "CVRP"), "line 2: TYPE `CVRP` is not supported"),
        ("0 1 2\n3 0 4\n".into(), "line 2: the matrix ends with 2 rows of 3 costs"),
        ("a,b,c\n0,1,2\n3,0,4\n".into(), "line 3: the matrix ends with 2 rows of 3 costs"),
        ("0 1 2\n3 0 4\n5 6".into(), "line 3: the row has 2 costs"),
        ("4\n0 1\n1 0".into(), "line 1: this says 4 cities"),
        ("0 1 2\n3 0 x\n5 6 0".into(), "line 2: `x` in column 3 is not a number"),
        ("0;1,234\n5;0".into(), "line 1: `1,234` may have decimals or a mark for thousands"),
        ("0 1234.56789012\n5 0".into(), "line 1: 1234.56789012 has too many decimals"),
        ("km,a,b\na,0,1\nb,2,0\ntotal,2,1".into(), "line 4: the matrix ends with 3 rows of 2 costs"),
        ("km,b,a\na,1,0\nb,0,2".into(), "line 2: the row is of `a`, but the column"),
        ("hello".into(), "it is neither"),
    ] {
        let error = Instance::parse(&text, None).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn a_shop_may_be_laid_out_by_machine_or_by_job() {
    let expected = Shop::parse(TAILLARD, None).unwrap();
    assert_eq!((expected.times(1), expected.makespan(&[0, 1, 2])), (&[2, 5][..], 16));
    for text in ["3,2\n1,2,3\n4,5,6", "3 2\n1 4\n2 5\n3 6", "instance a1\n3 2\n0 1 1 4\n0 2 1 5\n0 3 1 6"] {
        assert_eq!(Shop::parse(text, None).unwrap(), expected, "{text}");
    }
    assert_eq!(Shop::parse(&format!("1 1\n9\n{TAILLARD}"), Some(2)).unwrap(), expected);
}

#[test]
fn a_bad_shop_is_named_with_its_line() {
    for (text, message) in [
        (TAILLARD.replace(" 4 5 6", ""), "line 4: the file ends after 1 of 2 rows"),
        (TAILLARD.replace(" 6", ""), "line 5: the row has 2 times, but line 2 says 3 jobs"),
        (TAILLARD.replace("3 2 77", "3 1 77"), "line 5: there are more rows"),
        (TAILLARD.replace("3 2 77", "3000000 2 77"), "line 2: there must be 1 to 2000 jobs"),
        (TAILLARD.replace('5', "-5"), "line 5: `-5` is not a whole number"),
        (TAILLARD.replace('5', "2147483647"), "line 5: the times add up to more than"),
        (TAILLARD.repeat(2), "it holds 2 instances"),
    ] {
        let error = Shop::parse(&text, None).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn mutated_files_never_panic() {
    let mut random = fastrand::Rng::with_seed(1);
    let samples = [
        POINTS,
        NAMED,
        TAILLARD,
        &explicit("UPPER_ROW", "1 2 3\n4 5 6"),
        "2\n0 1\n2 0",
        ",1,2\n1,0,3\n2,4,0",
    ];
    let pieces = [
        "",
        "",
        "0",
        "9",
        "-",
        "\n",
        " ",
        ",",
        ";",
        "\"",
        "e9",
        "nan",
        "é",
        "99999999999999999999",
        "_SECTION",
    ];
    let mut accepted = 0;
    for _ in 0..12_000 {
        let mut text = random.choice(samples).unwrap().to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..=text.len()));
            let end = text.floor_char_boundary(start + random.choice([0, 1, 1, 4, 99]).unwrap());
            text.replace_range(start..end, random.choice(pieces).unwrap());
        }
        accepted +=
            usize::from(Instance::parse(&text, None).is_ok()) + usize::from(Shop::parse(&text, None).is_ok());
    }
    assert!((500..11_000).contains(&accepted), "{accepted}");
}
