//! Opens a head's port.

use std::io;

use oarsman_link::{HeadKeys, TlsListener};

use crate::NodeError;

/// Tries `as_before` first. Also returns the addresses that workers should dial.
pub(crate) async fn listen(
    address: &str,
    as_before: Option<String>,
    advertise: &[String],
    keys: &HeadKeys,
) -> Result<(TlsListener, Vec<String>), NodeError> {
    let listener = match TlsListener::bind(as_before.as_deref().unwrap_or(address), keys).await {
        Err(_) if as_before.is_some() => TlsListener::bind(address, keys).await,
        bound => bound,
    };
    let listener = listener.map_err(|error| match error.kind() {
        io::ErrorKind::InvalidInput => NodeError::Invalid(format!("--listen {} is not HOST:PORT", address)),
        _ => io::Error::other(format!("cannot listen on {}: {error}", address)).into(),
    })?;
    let addresses = advertised(&listener, advertise);
    Ok((listener, addresses))
}

/// Those that the user gave, with the port where they lack one, or else this host's own.
pub(crate) fn advertised(listener: &TlsListener, advertise: &[String]) -> Vec<String> {
    let port = listener.local_addr().port();
    let with_port = |address: &String| match address.rsplit_once(':') {
        Some((_, last)) if last.parse::<u16>().is_ok() => address.clone(),
        _ => format!("{address}:{port}"),
    };
    if advertise.is_empty() { listener.addresses() } else { advertise.iter().map(with_port).collect() }
}
