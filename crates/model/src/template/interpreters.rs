//! The well-known programs that take source code among their arguments, and where they take it.

use super::builtins::is_among;
use super::error::{Result, TemplateError};
use super::shell::Word;

/// Lists of options are separated by spaces. Those of one letter may be clustered, as in `perl -lne`.
pub(super) struct Interpreter {
    names: &'static str,
    /// Options whose argument is code.
    code: &'static str,
    /// Options whose argument names the program to run.
    program: &'static str,
    /// Other options with an argument.
    with_argument: &'static str,
    /// Options whose argument can only be the rest of the same word.
    with_suffix: &'static str,
    /// Options that make the first operand code.
    operand_is_code: &'static str,
    /// Options that make standard input the source, whatever the operands.
    stdin_is_code: &'static str,
    /// Options after which all words belong to the program.
    last: &'static str,
    operands: Operands,
    safe_spelling: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
enum Operands {
    /// The first names a script, and the rest are its arguments.
    Script,
    /// The first is code, unless an option gave the program.
    Code,
    /// The first names a host, and the rest are joined into a shell line.
    Remote,
    /// All are joined into a shell line.
    Line,
    /// None is code, and options may follow them.
    Data,
}

const PLAIN: Interpreter = Interpreter {
    names: "",
    code: "",
    program: "",
    with_argument: "",
    with_suffix: "",
    operand_is_code: "",
    stdin_is_code: "",
    last: "",
    operands: Operands::Script,
    safe_spelling: "",
};

const POSIX_SHELL: Interpreter = Interpreter {
    names: "sh ash bash dash ksh mksh yash zsh",
    with_argument: "-o -O --rcfile --init-file",
    operand_is_code: "-c",
    stdin_is_code: "-s",
    safe_spelling: r#"sh -c '... "$1"' _ {}"#,
    ..PLAIN
};

const INTERPRETERS: &[Interpreter] = &[
    POSIX_SHELL,
    Interpreter { names: "csh tcsh", code: "-c", safe_spelling: "csh -c '... $argv[1]:q' {}", ..PLAIN },
    Interpreter { names: "fish", code: "-c --command", safe_spelling: "fish -c '... $argv[1]' {}", ..PLAIN },
    Interpreter {
        names: "python pypy ipython",
        code: "-c",
        program: "-m",
        with_argument: "-W -X",
        last: "-c -m",
        safe_spelling: "python3 -c 'import sys; print(sys.argv[1])' {}",
        ..PLAIN
    },
    Interpreter {
        names: "perl",
        code: "-e -E",
        with_argument: "-I",
        with_suffix: "-i -m -M -F -x -C -D",
        safe_spelling: "perl -e 'print $ARGV[0]' -- {}, or env V={} perl -pe 's/x/$ENV{V}/'",
        ..PLAIN
    },
    Interpreter {
        names: "ruby",
        code: "-e",
        with_argument: "-I -r -C -E",
        with_suffix: "-i -F -x -W",
        safe_spelling: "ruby -e 'puts ARGV[0]' -- {}",
        ..PLAIN
    },
    Interpreter {
        names: "node nodejs",
        code: "-e --eval",
        with_argument: "-r --require --import",
        operand_is_code: "-p --print",
        safe_spelling: "node -e 'console.log(process.argv[1])' -- {}",
        ..PLAIN
    },
    Interpreter {
        names: "php",
        code: "-r -B -R -E",
        program: "-f -F",
        with_argument: "-c -d",
        safe_spelling: "php -r 'echo $argv[1];' -- {}",
        ..PLAIN
    },
    Interpreter {
        names: "R Rscript",
        code: "-e",
        program: "-f --file",
        last: "--args",
        safe_spelling: "Rscript -e 'print(commandArgs(TRUE)[1])' {}",
        ..PLAIN
    },
    Interpreter {
        names: "julia",
        code: "-e -E --eval --print",
        with_argument: "-t -p -L -J --threads --procs",
        safe_spelling: "julia -e 'println(ARGS[1])' -- {}",
        ..PLAIN
    },
    Interpreter {
        names: "lua luajit",
        code: "-e",
        with_argument: "-l",
        safe_spelling: r#"env V={} lua -e 'print(os.getenv("V"))'"#,
        ..PLAIN
    },
    Interpreter {
        names: "octave octave-cli",
        code: "--eval",
        with_argument: "-p --path",
        safe_spelling: r#"env V={} octave --eval 'disp(getenv("V"))'"#,
        ..PLAIN
    },
    Interpreter {
        names: "matlab",
        code: "-r -batch",
        operands: Operands::Data,
        safe_spelling: r#"env V={} matlab -batch 'disp(getenv("V"))'"#,
        ..PLAIN
    },
    Interpreter {
        names: "awk gawk mawk nawk",
        code: "-e --source",
        program: "-f -E --file --exec",
        with_argument: "-F -v -i -l -W --assign --field-separator",
        operands: Operands::Code,
        safe_spelling: r#"awk -v x={} '$1 == x', or env V={} awk '$1 == ENVIRON["V"]'"#,
        ..PLAIN
    },
    Interpreter {
        names: "ssh",
        with_argument: "-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -P -p -Q -R -S -W -w",
        operands: Operands::Remote,
        safe_spelling: r#"printf '%s\n' {} | ssh HOST 'IFS= read -r v; ... "$v"'"#,
        ..PLAIN
    },
    Interpreter {
        names: "watch",
        with_argument: "-n --interval",
        operands: Operands::Line,
        safe_spelling: r#"env V={} watch '... "$V"'"#,
        ..PLAIN
    },
    Interpreter {
        names: "su runuser flock",
        code: "-c --command",
        operands: Operands::Data,
        safe_spelling: r#"env V={} PROGRAM -c '... "$V"'"#,
        ..PLAIN
    },
    Interpreter {
        names: "sbatch",
        code: "--wrap",
        operands: Operands::Data,
        safe_spelling: r#"env V={} sbatch --wrap '... "$V"'"#,
        ..PLAIN
    },
];

/// What the arguments say about the code that an interpreter will run.
#[derive(Default)]
struct Call<'a> {
    code: Vec<&'a Word>,
    names_program: bool,
    operand_is_code: bool,
    stdin_is_code: bool,
    options_ended: bool,
}

impl Interpreter {
    pub fn named(family: &[u8]) -> Option<&'static Self> {
        INTERPRETERS.iter().find(|interpreter| is_among(interpreter.names, family))
    }

    pub fn is_posix_shell(&self) -> bool {
        self.names == POSIX_SHELL.names
    }

    /// Refuses a call in which a value would be part of the code.
    pub fn check(&self, name: &[u8], arguments: &[Word], stdin_holds_value: bool) -> Result<()> {
        let call = self.read_call(arguments);
        if call.code.iter().any(|word| word.depends_on_value) || call.stdin_is_code && stdin_holds_value {
            let kind = if self.operands == Operands::Remote { "remote command" } else { "script" };
            return Err(TemplateError::runs_as_code(
                &format!("the {kind} of `{}`", String::from_utf8_lossy(name)),
                format!("pass it beside the code: {}", self.safe_spelling),
            ));
        }
        Ok(())
    }

    fn read_call<'a>(&self, arguments: &'a [Word]) -> Call<'a> {
        let mut call = Call::default();
        let mut words = arguments.iter();
        let mut awaits_host = self.operands == Operands::Remote;
        while let Some(word) = words.next() {
            let has_program = call.names_program || !call.code.is_empty();
            if !call.options_ended && matches!(word.lead().as_slice(), [b'-' | b'+', _, ..]) {
                self.read_options(word, &mut words, &mut call);
                continue;
            }
            match self.operands {
                Operands::Data => continue,
                Operands::Remote if std::mem::take(&mut awaits_host) => continue,
                Operands::Remote | Operands::Line => call.code.extend(std::iter::once(word).chain(words)),
                _ if has_program => {}
                Operands::Script if !call.operand_is_code => call.stdin_is_code |= word.is("-"),
                Operands::Script | Operands::Code => call.code.push(word),
            }
            return call;
        }
        call.stdin_is_code |= !call.names_program && call.code.is_empty() && self.operands != Operands::Data;
        call
    }

    fn read_options<'a>(
        &self,
        word: &'a Word,
        rest: &mut impl Iterator<Item = &'a Word>,
        call: &mut Call<'a>,
    ) {
        let lead = word.lead();
        let name = lead.split(|&byte| byte == b'=').next().unwrap_or_default();
        // Each option, with the offset in the word at which it ends.
        let options: Vec<(Vec<u8>, usize)> = if lead.starts_with(b"--") || is_among(self.code, name) {
            vec![(name.to_vec(), name.len())]
        } else {
            (1..lead.len()).map(|at| (vec![b'-', lead[at]], at + 1)).collect()
        };
        for (option, end) in options {
            let is_in = |list| is_among(list, &option);
            let mut argument = || if end < word.tokens.len() { Some(word) } else { rest.next() };
            call.options_ended |= word.is("--") || is_in(self.last);
            call.operand_is_code |= is_in(self.operand_is_code);
            call.stdin_is_code |= is_in(self.stdin_is_code);
            if is_in(self.code) {
                call.code.extend(argument());
            } else if is_in(self.program) || is_in(self.with_argument) {
                call.names_program |= is_in(self.program);
                argument();
            } else if !is_in(self.with_suffix) {
                continue;
            }
            return;
        }
    }
}
