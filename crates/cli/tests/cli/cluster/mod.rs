//! `serve`, `worker` and their clients.
