//! Turns an input into the command that a task runs.
