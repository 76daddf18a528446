//! Runs templates in real shells, to see that values arrive unchanged and run nothing.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use oarsman_model::template::{Context, Options, Template, quote};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Lines and what they print, with `@` for the value.
const PORTABLE: &[(&str, &str)] = &[
    ("printf '<%s>' {} a{}b '{}' \"{}\" 'a{}'\"{}b\"", "<@><a@b><@><@><a@@b>"),
    (r#"printf '<%s>' \{} "\{}" '\{}' "'{}'" '"{}"'"#, r#"<@><\@><\@><'@'><"@">"#),
    ("f() { shift; printf '<%s>' {} \"$@\"; }; set -- a; IFS=a; f b c", "<@><c>"),
    ("printf '<%s>' \"$#\" {} # it's {}", "<0><@>"),
    ("(printf '<%s>' \"$(printf %s '{}' \"{}\" {} .)\")", "<@@@.>"),
    ("printf %s \"$(case x{} in (y) ;; x{}) printf '<%s>' {};; esac)\"", "<@>"),
    ("case other in {}) printf matched;; *) printf no;; esac", "no"),
    (r#"printf '<%s>' ${u:-{}} "${u:-{}}" "${u:-"{}"}" "${u:-'{}'}" ${u:-'{}'}"#, "<@><@><@><'@'><@>"),
    (r#"v={}.; printf '<%s>' "${v#{}}" "${v#'{}'}" "$v""#, "<.><.><@.>"),
    (
        "cat <<A; cat <<-'B'\n{} '{}' \"{}\" \\{} ${u:-{}}\nA\n\t'{#}\n\tB\nprintf %s {}",
        "@ '@' \"@\" \\@ @\n'7\n@",
    ),
    ("for v in {} {}; do printf '<%s>' \"$v\"; done", "<@><@>"),
    ("echo {}", "@\n"),
    ("echo -n {} {} | cat; echo {}", "@ @@\n"),
    ("v=a; echo $v{#} $(({%} - 1)) `echo {#}` {%}>&1; : {}", "a7 1 7 2\n"),
];

const BASH_ONLY: &[(&str, &str)] = &[
    (r"printf '<%s>' $'\t\'{}\t' $'\{}'", "<\t'@\t><\\@>"),
    ("a=({} b); [[ {} == {} && x{} =~ ^x{}$ ]] && printf '<%s>' \"${a[@]}\"", "<@><b>"),
    ("cat <(printf %s {}) - <<< {}", "@@\n"),
    ("v=a; printf '<%s>' \"${v/a/{}}\" {x,{}}.", "<@><x.><@.>"),
];

fn cases(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Up to `most` of the `|`-separated `pieces`, joined. An empty piece stands for `|` itself.
fn mixture(pieces: &'static [u8], most: usize) -> impl Strategy<Value = Vec<u8>> {
    let pieces: Vec<&[u8]> =
        pieces.split(|&byte| byte == b'|').map(|piece| if piece.is_empty() { b"|" } else { piece }).collect();
    vec(select(pieces), 0..=most).prop_map(|chosen| chosen.concat())
}

fn awkward_value() -> impl Strategy<Value = Vec<u8>> {
    mixture(b"a|| |\t|\n|'|\"|\\|\\n|\\c|$(>ran)|`>ran`|;>ran;|$v|*|?|[|{}|}|,|&|!|#|~|%s|-n|--help|\nA\n|\xff|\xc3\xa9", 5)
}

fn task<'a>(values: &'a [&'a [u8]]) -> Context<'a> {
    Context { values, number: 7, slot: 2, file_exists: &|_| false }
}

/// The output, escaped so that a failure is legible. Runs in a folder where a glob has something to match.
fn run(words: &[Vec<u8>]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("f"), "").unwrap();
    let mut command = Command::new(OsStr::from_bytes(&words[0]));
    command.args(words[1..].iter().map(|word| OsStr::from_bytes(word))).env("LC_ALL", "C");
    let output = command.current_dir(&folder).output().unwrap();
    assert!(!folder.path().join("ran").exists(), "a value was run by {command:?}");
    assert!(output.status.success() && output.stderr.is_empty(), "{command:?}: {output:?}");
    output.stdout.escape_ascii().to_string()
}

fn paste(shell: &[u8], line: Vec<u8>) -> String {
    run(&[shell.to_vec(), b"-c".to_vec(), line])
}

fn check_lines(lines: &[(&str, &str)], shell: Option<&[u8]>, value: &[u8]) {
    let values = [value];
    for (line, output) in lines {
        let template =
            Template::parse(&[line.as_bytes().to_vec()], &Options { shell, width: 1, ..Options::default() })
                .unwrap();
        let expected =
            output.split('@').map(str::as_bytes).collect::<Vec<_>>().join(value).escape_ascii().to_string();
        assert_eq!(run(&template.render(&task(&values))), expected, "{line}");
        assert_eq!(
            paste(shell.unwrap_or(b"/bin/sh"), template.preview(&task(&values))),
            expected,
            "preview of {line}"
        );
    }
}

fn check_everywhere(value: &[u8]) {
    check_lines(PORTABLE, None, value);
    check_lines(PORTABLE, Some(b"bash"), value);
    check_lines(BASH_ONLY, Some(b"bash"), value);
}

#[test]
fn the_most_awkward_values_arrive_unchanged() {
    for value in ["", "*", "-n", "--help", "~", "esac", "a  $(>ran) `>ran` '\"\\n\n"] {
        check_everywhere(value.as_bytes());
    }
}

proptest! {
    #![proptest_config(cases(24))]

    #[test]
    fn values_arrive_unchanged_in_every_context(value in awkward_value()) {
        check_everywhere(&value);
    }

    #[test]
    fn a_quoted_value_is_read_back_as_one_word(value in awkward_value()) {
        let output = paste(b"/bin/sh", [&b"printf '<%s>' "[..], &quote(&value)].concat());
        prop_assert_eq!(output, format!("<{}>", value.escape_ascii()));
    }
}

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn running_directly_gives_the_arguments_that_a_shell_would(
        arguments in mixture(b" | |\t|a|=|!|]|.}|{}|{1}|{2/.}|{#}|''|'a {} \\'|\"{} \\a\\\"\\$\\\n\"|\\ |\\'|\\\na|a#", 8),
        first in awkward_value(),
        second in awkward_value(),
    ) {
        let line = [[&b"env printf '<%s>' . "[..], &arguments].concat()];
        let values = [first.as_slice(), &second];
        let render = |shell| {
            Template::parse(&line, &Options { shell, width: 2, ..Options::default() }).unwrap().render(&task(&values))
        };
        let direct = render(None);
        prop_assert_eq!(&direct[0], b"env");
        let output = run(&direct);
        prop_assert_eq!(&output, &run(&render(Some(b"/bin/sh"))));
        prop_assert_eq!(&output, &run(&render(Some(b"bash"))));
    }
}

proptest! {
    #![proptest_config(cases(20_000))]

    #[test]
    fn any_bytes_are_refused_or_yield_a_command(
        words in vec(prop_oneof![
            1 => vec(any::<u8>(), 0..12),
            9 => mixture(b" || |\n|\\|'|\"|`|$|$(|${|$((|(|)|[|]|{|}|{}|{2}|{#}|<|>|<<|-|&|;|#|=|:|a|1|echo |-n |case |in |esac|[[ |sh |-c |env |read |\xff", 12),
        ], 1..3),
        width in 0..3_usize,
    ) {
        match Template::parse(&words, &Options { width, ..Options::default() }) {
            Ok(template) => {
                prop_assert!(!template.render(&task(&[b"\\"])).is_empty());
                template.preview(&task(&[]));
            }
            Err(error) => prop_assert!(error.help.is_some()),
        }
        prop_assert!(!Template::shell_lines(None).render(&task(&[&words[0]])).is_empty());
    }
}
