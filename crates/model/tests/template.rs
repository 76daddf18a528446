//! What templates render to and what they refuse, without running anything.

use oarsman_model::template::{Context, Options, PathTemplate, Template, TemplateError};

fn width(width: usize) -> Options<'static> {
    Options { width, ..Options::default() }
}

fn parse(words: &[&str], options: &Options) -> Result<Template, TemplateError> {
    Template::parse(&words.iter().map(|word| word.as_bytes().to_vec()).collect::<Vec<_>>(), options)
}

/// Task 7 in slot 2, in a folder that holds `-x.txt` and `-d/f`.
fn with_task<T>(values: &[&str], action: impl FnOnce(&Context) -> T) -> T {
    let values: Vec<_> = values.iter().map(|value| value.as_bytes()).collect();
    let file_exists = |path: &[u8]| path == b"-x.txt" || path == b"-d/f";
    action(&Context { values: &values, number: 7, slot: 2, file_exists: &file_exists })
}

fn render_with(words: &[&str], options: &Options, values: &[&str]) -> Vec<String> {
    let template = parse(words, options).unwrap();
    with_task(values, |task| template.render(task))
        .into_iter()
        .map(|word| String::from_utf8(word).unwrap())
        .collect()
}

fn render(words: &[&str], values: &[&str]) -> Vec<String> {
    render_with(words, &width(values.len()), values)
}

fn preview(line: &str, values: &[&str]) -> String {
    let template = parse(&[line], &width(values.len())).unwrap();
    String::from_utf8(with_task(values, |task| template.preview(task))).unwrap()
}

#[track_caller]
fn refusal(words: &[&str], options: &Options) -> String {
    let Err(error) = parse(words, options) else { panic!("{words:?} was accepted") };
    format!("{error}; {}", error.help.as_ref().expect("every refusal names a next step"))
}

#[test]
fn modifiers_take_paths_apart() {
    for (path, parts) in [
        ("a/b.tar.gz", ["a/b.tar", "b.tar.gz", "a", "b.tar"]),
        ("a.d/b", ["a.d/b", "b", "a.d", "b"]),
        ("b.c", ["b", "b.c", ".", "b"]),
        ("/b", ["/b", "b", "/", "b"]),
        ("a/b/", ["a/b/", "", "a", ""]),
        ("/", ["/", "", "/", ""]),
        ("", ["", "", ".", ""]),
    ] {
        assert_eq!(render(&["p {.} {/} {//} {/.}"], &[path])[1..], parts, "{path}");
    }
}

#[test]
fn several_values_spread_only_as_a_whole_bare_word() {
    let expected = ["p", "a.c", "b.c", "a.c b.c", "xa b", "b", "7-2"];
    assert_eq!(render(&["p {} '{}' x{.} {2.} {#}-{%}"], &["a.c", "b.c"]), expected);
    assert_eq!(render(&["p", "{}", "{1} {2}", "x{.}", "{2.}", "{#}-{%}"], &["a.c", "b.c"]), expected);
    assert_eq!(preview("v={}; p {}>{}", &["a", "b"]), "v='a b'; p a b >'a b'");
}

#[test]
fn values_are_appended_to_simple_commands_without_placeholders() {
    assert_eq!(render(&["gzip -9\n"], &["a", "b"]), ["gzip", "-9", "a", "b"]);
    assert_eq!(render(&["p", "", "a b"], &["c"]), ["p", "", "a b", "c"]);
    assert_eq!(render(&["p {#}"], &["a"]), ["p", "7"]);
    assert_eq!(render(&["p"], &[]), ["p"]);
    assert_eq!(preview("p 2>/dev/null", &["a"]), "p 2>/dev/null a");
    for line in ["a | b", "a; b", "a && b", "a &", "a # {}", "(a)", "a\nb", "v=1", "> out", "a <<E\nE"] {
        assert!(refusal(&[line], &width(1)).contains("no placeholder"), "{line}");
    }
}

#[test]
fn other_braces_are_left_alone() {
    for text in ["{print $1}", "${1}", "${#}", "{a,b}", "{0}", "{name}", "{{.Id}}", "{ }", "{"] {
        assert_eq!(render(&["p", text], &["v"]), ["p", text, "v"]);
    }
    assert_eq!(render(&["p '[0-9]{{2}}' '{{}}' '{\"a\":{}}'"], &["v"]), ["p", "[0-9]{2}", "{}", "{\"a\":v}"]);
}

#[test]
fn a_replacement_string_takes_the_place_of_the_empty_braces() {
    let options = Options { replace: Some(b"@@"), ..width(1) };
    assert_eq!(render_with(&["p", "{}", "x@@", "{.}"], &options, &["a.b"]), ["p", "{}", "xa.b", "a"]);
    assert!(refusal(&["p"], &Options { replace: Some(b""), ..width(1) }).contains("-I is empty"));
}

#[test]
fn columns_are_placeholders_by_name() {
    let columns = ["rate", "input file", "m/", "2020"].map(String::from);
    let options = Options { columns: &columns, ..width(4) };
    let words = ["p {rate} {input file/.} {m/} {2020} '{{print}}' '{print x}'"];
    assert_eq!(
        render_with(&words, &options, &["1", "a/b.c", "x/y", "z"]),
        ["p", "1", "b", "x/y", "z", "{print}", "{print x}"]
    );
    assert_eq!(
        refusal(&["p {rat.}"], &options),
        "the table has no column `rat`; its columns are rate, input file, m/, 2020; did you mean {rate.}?"
    );
    assert!(refusal(&["awk '{print}'"], &options).contains("{{print}}"));
}

#[test]
fn files_that_look_like_options_get_a_folder() {
    let line = ["p {} '{.}.o' {/} -i{} {//}"];
    assert_eq!(render(&line, &["-x.txt"])[1..], ["./-x.txt", "./-x.o", "-x.txt", "-i-x.txt", "."]);
    assert_eq!(render(&["p {//} {/}"], &["-d/f"]), ["p", "./-d", "f"]);
    assert_eq!(render(&["p"], &["-5"]), ["p", "-5"]);
}

#[test]
fn a_shell_runs_only_when_it_is_needed() {
    assert_eq!(render(&[r#"gzip -9 "{}" a\ b"#], &["x y"]), ["gzip", "-9", "x y", "a b"]);
    assert_eq!(render(&["echo {}"], &["a"]), ["echo", "a"]);
    assert_eq!(render(&["{} -v"], &["a b"]), ["a b", "-v"]);
    assert_eq!(render(&["printf", "%s", "*", "$v"], &[]), ["printf", "%s", "*", "$v"]);
    for line in ["exit {}", ": {}", "p * {}", "p ~ {}", "p $v {}", "v=1 p {}", "p {} > o", r"echo 'a\t' {}"] {
        assert_eq!(render(&[line], &["3"])[..2], ["/bin/sh", "-c"], "{line}");
    }
    assert_eq!(render(&["exit", "{}"], &["3"])[0], "/bin/sh");
    assert_eq!(
        render_with(&["exported {}"], &Options { shell: Some(b"bash"), ..width(1) }, &["a"])[0],
        "bash"
    );
}

#[test]
fn command_lines_have_no_placeholders() {
    let render = |line| with_task(&[line], |task| Template::shell_lines(None).render(task)).join(&b'|');
    assert_eq!(render("p 'a b' '{}'"), b"p|a b|{}");
    assert_eq!(render("p > o"), b"/bin/sh|-c|p > o");
    assert_eq!(render("p 'open"), b"/bin/sh|-c|p 'open");
    assert_eq!(render("-x; p"), b"/bin/sh|-c| -x; p");
    assert_eq!(render(""), b"/bin/sh|-c|");
}

#[test]
fn only_programs_that_must_exist_are_listed() {
    for (line, expected) in [
        ("nosuch {}", "nosuch"),
        ("v=1 nosuch {} > out", "/bin/sh nosuch"),
        ("PATH=. p {}", "/bin/sh"),
        ("cd {}; ./p", "/bin/sh"),
        ("f() { :; }; f {}", "/bin/sh"),
        ("p {} || q", "/bin/sh"),
        ("if p {}; then :; fi", "/bin/sh"),
        ("$CC {}", "/bin/sh"),
        ("./{}", ""),
    ] {
        assert_eq!(parse(&[line], &width(1)).unwrap().programs().join(&b' '), expected.as_bytes(), "{line}");
    }
}

#[test]
fn previews_and_text_read_like_the_command() {
    assert_eq!(preview("wc {} > {.}.n", &["a b.c"]), "wc 'a b.c' > 'a b'.n");
    assert_eq!(preview("echo \"is {}\" | p", &["$v"]), r#"echo "is \$v" | p"#);
    assert_eq!(parse(&["p", "a b", "{/.}.o", "{#}"], &width(1)).unwrap().text(), "p 'a b' {/.}.o {#}");
}

#[test]
fn mistakes_are_refused_before_anything_runs() {
    for (line, expected) in [
        ("p {3}", "only 2 values"),
        ("p '{}", "single quote"),
        ("p \"{}", "double quote"),
        ("p $(q {}", "`(`"),
        ("p {})", "closes nothing"),
        ("p {} \\", "backslash"),
        ("p {} >", "nothing follows"),
        ("p $'{}'", "--shell bash"),
        ("p <<'E'\n{}\nE", "quoted delimiter"),
        ("p `q {}`", "$(...)"),
        (" ", "empty"),
        (&"$(".repeat(10_000), "nested"),
        (&"${a:-".repeat(10_000), "nested"),
        (&"(".repeat(10_000), "nested"),
    ] {
        assert!(refusal(&[line], &width(2)).contains(expected), "{line}");
    }
    assert!(refusal(&["p {}"], &width(0)).contains("no inputs"));
    assert!(refusal(&["p", "{}", ">", "{.}.o"], &width(1)).contains("'p {} > {.}.o'"));
    for shell in ["/usr/bin/fish", "tcsh", "python3"] {
        assert!(
            refusal(&["p"], &Options { shell: Some(shell.as_bytes()), ..width(1) })
                .contains("not a POSIX shell")
        );
    }
}

#[test]
fn values_that_would_be_code_are_refused_and_our_numbers_are_not() {
    for line in [
        "p $(({} + 1))",
        "p \"$[{}]\"",
        "(( ${v:-{}} ))",
        "for ((i = 0; i < {}; i++)); do :; done",
        "let v={}",
        "[[ a && {} -eq 1 ]]",
        "[[ -v {} ]]",
        "p ${a[{}]}",
        "p ${v:1:{}}",
        "a[1 + {}]=1",
        "a=([{}]=1)",
        "declare -i v={}",
        "local {}=1",
        "read {}",
        "printf -v {} x",
        "p >&{}",
        "if :; then command eval p {}; fi",
        "eval \"$(p {})\"",
        "trap 'rm {}' EXIT",
        "p $(case a in a) sh -c 'p {}';; esac)",
        "function f { v=1 /bin/bash -euo pipefail -lc \"p {}\"; }",
        "sudo -u me env A=/bin/sh timeout -s KILL 5 nice -n 1 xargs sh -c -- 'p {}'",
        "docker run --rm image bash -c 'p {}'",
        "find . -name sh -exec sh -c 'p {}' ';'",
        "flock lock -c 'p {}'",
        "env -S 'p {}'",
        "echo p {} | sh",
        "bash -s a <<< {}",
        "python3 - <<E\nprint({})\nE",
        "ssh -p 22 host ls {}",
        "$HOME/bin/python3.12 -uc 'print({})'",
        "perl -i.bak -pe 's/a/{}/' f",
        "node --eval={}",
        "node -p {}",
        "Rscript -e 'f({})'",
        "awk -F , '$1 == {}' f",
        "matlab -nodisplay -batch 'f({})'",
    ] {
        assert!(refusal(&[line], &width(1)).contains("would be run as code"), "{line}");
        assert!(parse(&[&line.replace("{}", "{#}")], &width(1)).is_ok(), "{line}");
    }
    assert!(refusal(&["nice", "sh", "-c", "p {}"], &width(1)).contains(r#"sh -c '... "$1"' _ {}"#));
    assert!(refusal(&["bash", "-c"], &width(1)).contains("would be run as code"));
}

#[test]
fn values_beside_code_are_accepted() {
    for line in [
        "sh -c 'p \"$1\"' _ {}",
        "bash {} -c {}",
        "python script.py -c {}",
        "python -m module -c {}",
        "python -c 'code' -c {}",
        "python script.py <<< {}",
        "perl -ne 'print' {}",
        "perl -MFile::Temp {}",
        "awk '{print $1}' {}",
        "awk -v x={} -f program.awk {}",
        "ssh -i {} {} uptime",
        "timeout 5 ./train eval {}",
        "nice rsync -e ssh -a {} {} host:",
        "grep bash -c {}",
        "find {} -exec p '{{}}' ';'",
        "eval \"$(hook)\"; p {}",
        "v={}; trap 'rm \"$v\"' EXIT",
        "p $(($(wc -l < {}) + {%}))",
        "[[ $(wc -l < {}) -gt 1 && {} == a ]]",
        "[ {} -eq 1 ]",
        "f() { local v={}; }",
        "((p {}); q)",
        "cat {} | sh",
        "p {} # it's `{}`",
    ] {
        assert_eq!(parse(&[line], &width(1)).err(), None, "{line}");
    }
    assert!(parse(&["find", "{}", "-exec", "p", ";"], &width(1)).is_ok());
}

#[test]
fn paths_take_placeholders_as_plain_text() {
    let path = PathTemplate::parse(b"out/'{/.}'-{#}.txt", &width(1)).unwrap();
    assert_eq!(with_task(&["a/b c.d"], |task| path.render(task)), b"out/'b c'-7.txt");
    assert!(path.has_placeholders());
    assert!(!PathTemplate::parse(b"{{}}.txt", &width(1)).unwrap().has_placeholders());
    assert!(PathTemplate::parse(b"{2}", &width(1)).is_err());
}

#[test]
fn missing_values_are_empty() {
    assert_eq!(render_with(&["p {2} {}"], &width(2), &["a"]), ["p", "", "a", ""]);
}

#[test]
fn templates_survive_storage() {
    let template = parse(&["echo {} \"{#}\" > {.}"], &width(1)).unwrap();
    assert_eq!(postcard::from_bytes::<Template>(&postcard::to_stdvec(&template).unwrap()).unwrap(), template);
}
