//! The dashboard's files, which are part of the program. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../dashboard/", $name)))),*] };
}

pub(crate) fn files() -> Router {
    let files = files![
        "index.html",
        "icon.svg",
        "style.css",
        "main.js",
        "api.js",
        "dom.js",
        "format.js",
        "charts.js",
        "jobs.js",
        "job.js",
        "cluster.js",
        "tokens.js",
        "equilibrium.js"
    ];
    files.into_iter().fold(Router::new(), |router, (name, text)| {
        let (path, kind) = match name.rsplit('.').next() {
            Some("html") => ("", "text/html; charset=utf-8"),
            Some("svg") => (name, "image/svg+xml"),
            Some("css") => (name, "text/css; charset=utf-8"),
            _ => (name, "text/javascript; charset=utf-8"),
        };
        router.route(&format!("/{path}"), get(([(header::CONTENT_TYPE, kind)], text)))
    })
}
