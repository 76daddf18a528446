//! The names that a shell handles itself, over dash and bash, since `/bin/sh` may be either.

const KEYWORDS: &str = "! [[ ]] { } case coproc do done elif else esac fi for function if in select then time \
                        until while";

const WITHOUT_PROGRAM: &str = ". : alias bg bind break builtin caller cd chdir command compgen complete compopt \
                               continue declare dirs disown enable eval exec exit export fc fg getopts hash \
                               help history jobs let local logout mapfile popd pushd read readarray readonly \
                               return set shift shopt source suspend times trap type typeset ulimit umask \
                               unalias unset wait";

/// `true` and `false` are left out, because their programs do just the same.
const WITH_DIFFERENT_PROGRAM: &str = "[ echo kill printf pwd test";

/// Whether `name` is among the space-separated `names`.
pub(super) fn is_among(names: &str, name: &[u8]) -> bool {
    names.split_ascii_whitespace().any(|listed| listed.as_bytes() == name)
}

pub(super) fn is_keyword(name: &[u8]) -> bool {
    is_among(KEYWORDS, name)
}

pub(super) fn exists_only_in_shell(name: &[u8]) -> bool {
    is_among(WITHOUT_PROGRAM, name)
}

/// Whether a shell would do something other than run the program of this name.
pub(super) fn is_handled_by_shell(name: &[u8]) -> bool {
    is_keyword(name) || exists_only_in_shell(name) || is_among(WITH_DIFFERENT_PROGRAM, name)
}
