//! Tells a URL that a job has ended. The head tries until one try works, across its restarts too.

use std::time::Duration;

use axum::http::Uri;
use oarsman::lines::Event;
use oarsman::model::JobId;
use oarsman::{Client, ErrorKind, HeadHandle, JobState};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const PATIENCE: Duration = Duration::from_secs(15);

pub fn check_url(text: &str) -> Result<String, &'static str> {
    let is_web = |url: Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
    text.parse()
        .is_ok_and(is_web)
        .then(|| text.into())
        .ok_or("write a URL that begins with http:// or https://")
}

/// One try, which works if the answer is 2xx.
pub fn post_ending(head: HeadHandle, job: JobId, url: &str) -> Result<(), String> {
    let status = match Client::from(head).status(job) {
        Ok(status) if status.state == JobState::Ended => status,
        Err(error) if error.kind != ErrorKind::NoSuchJob => return Err(error.message),
        // It was removed, or it was resumed and will end again.
        _ => return Ok(()),
    };
    let event = serde_json::to_vec(&Event::from(&status)).map_err(|error| error.to_string())?;
    let config = ureq::Agent::config_builder().timeout_global(Some(PATIENCE)).max_redirects(0).proxy(None);
    let agent = config.tls_config(tls()).build().new_agent();
    match agent.post(url).content_type("application/json").send(&event[..]) {
        Ok(answer) if answer.status().is_success() => Ok(()),
        Ok(answer) => Err(format!("http status: {}", answer.status())),
        Err(error) => Err(error.to_string()),
    }
}

fn tls() -> TlsConfig {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    TlsConfig::builder()
        .unversioned_rustls_crypto_provider(oarsman_link::tls_provider())
        .root_certs(RootCerts::new_with_certs(&roots))
        .build()
}
