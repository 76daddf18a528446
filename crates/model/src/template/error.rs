//! Why a template was refused, and what to write in its place.

/// A template that cannot be run as written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TemplateError {
    pub message: String,
    /// The next step, usually a spelling that is accepted.
    pub help: Option<String>,
}

impl TemplateError {
    pub(super) fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: Some(help.into()) }
    }

    pub(super) fn runs_as_code(place: &str, help: impl Into<String>) -> Self {
        Self::new(format!("an input in {place} would be run as code"), help)
    }

    /// Bash expands array subscripts in whatever it evaluates as a number, and so runs `a[$(...)]`.
    pub(super) fn in_arithmetic(place: &str) -> Self {
        Self::runs_as_code(place, "calculate with $(expr {} + 1), and compare with [ {} -eq 1 ]")
    }

    pub(super) fn in_variable_name() -> Self {
        Self::runs_as_code(
            "the name or subscript of a variable",
            "give the variable a fixed name, as in name={}, or use `env {1}={2} PROGRAM`",
        )
    }

    pub(super) fn unclosed(opening: &str) -> Self {
        Self::new(
            format!("the command has a {opening} that is never closed"),
            "close it, or put a backslash before it if it is meant as text",
        )
    }
}

pub(super) type Result<T> = std::result::Result<T, TemplateError>;
