//! Reads a job's inputs from arguments, lists, ranges and tables.
