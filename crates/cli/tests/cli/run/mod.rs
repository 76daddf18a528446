//! `run`, `resume` and the reports on them.
