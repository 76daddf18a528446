//! Where a broker is and how to log in. No error quotes the URL, any part of which may be a misplaced password.

use std::fmt;

use lapin::uri::{AMQPScheme, AMQPUri};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};

use super::BrokerError;

const FORM: &str = "write amqp://USER:PASSWORD@HOST[:PORT][,HOST[:PORT]...][/VHOST], or amqps://...";
const CA_OPTION: &str = "cacertfile";
const OPTIONS: [&str; 2] = [CA_OPTION, "heartbeat"];
/// In seconds. Either end drops a connection that is silent for two of them.
const HEARTBEAT: u16 = 5;

/// It shows itself without its password.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Broker {
    url: String,
    /// What `cacertfile` held, so that a copy of the credentials needs no second file.
    ca: Option<String>,
}

impl Broker {
    /// Also reads the file that the URL names as `cacertfile`.
    pub fn parse(url: &str) -> Result<Self, BrokerError> {
        let mut broker = Self { url: url.trim().into(), ca: None };
        let is_encrypted = broker.nodes()?[0].scheme == AMQPScheme::AMQPS;
        let query = broker.url.split_once('?').map_or("", |(_, query)| query);
        for (name, path) in form_urlencoded::parse(query.as_bytes()) {
            if !OPTIONS.contains(&&*name) {
                return Err(BrokerError::new(format!(
                    "the URL's only options are {}",
                    OPTIONS.join(" and ")
                )));
            } else if name == CA_OPTION && !is_encrypted {
                return Err(BrokerError::new("cacertfile needs a URL that starts with amqps://"));
            } else if name == CA_OPTION {
                let pem = std::fs::read(&*path).map_err(|error| {
                    BrokerError::new(format!("cannot read the cacertfile {path}: {error}"))
                })?;
                // The file may hold the broker's key too, which must not travel.
                let certificates = String::from_utf8_lossy(&pem)
                    .split_inclusive("-----END CERTIFICATE-----")
                    .filter_map(|part| {
                        Some(format!("{}\n", &part[part.rfind("-----BEGIN CERTIFICATE-----")?..]))
                    })
                    .collect();
                broker.ca = Some(certificates);
                broker.roots()?;
            }
        }
        Ok(broker)
    }

    /// None if the environment variable is unset or empty.
    pub fn from_variable(name: &str) -> Result<Option<Self>, BrokerError> {
        let url = std::env::var_os(name).filter(|url| !url.is_empty());
        let broker = url.map(|url| Self::parse(&url.to_string_lossy())).transpose();
        broker.map_err(|error| BrokerError::new(format!("{name}: {error}")))
    }

    /// Whether the two have the same user or the same virtual host. Their hosts' names cannot tell brokers apart.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (Ok(ours), Ok(theirs)) = (self.nodes(), other.nodes()) else { return false };
        ours[0].vhost == theirs[0].vhost
            || ours[0].authority.userinfo.username == theirs[0].authority.userinfo.username
    }

    /// One for each host, and at least one.
    pub(super) fn nodes(&self) -> Result<Vec<AMQPUri>, BrokerError> {
        let malformed = || BrokerError::new(format!("the broker's URL is malformed; {FORM}"));
        let (scheme, rest) = self.url.split_once("://").ok_or_else(malformed)?;
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if tail.contains('@') {
            return Err(BrokerError::new(
                "in the broker's URL, write / ? # @ as %2F %3F %23 %40 where they are part of a password or name",
            ));
        }
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let node = |host: &str| {
            let mut uri: AMQPUri = format!("{scheme}://{login}{host}{tail}").parse().ok()?;
            uri.query.heartbeat.get_or_insert(HEARTBEAT);
            // People end a URL with a slash, and mean no virtual host with an empty name by it.
            if uri.vhost.is_empty() {
                uri.vhost = "/".into();
            }
            (!host.is_empty()).then_some(uri)
        };
        hosts.split(',').map(|host| node(host).ok_or_else(malformed)).collect()
    }

    /// The private CA alone, or else the system's.
    pub(super) fn roots(&self) -> Result<RootCertStore, BrokerError> {
        let (certificates, lack) = match &self.ca {
            Some(pem) => (
                CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect(),
                "the cacertfile holds no certificate in PEM form",
            ),
            None => (
                rustls_native_certs::load_native_certs().certs,
                "this system trusts no CA; name the broker's with ?cacertfile=FILE",
            ),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        if roots.is_empty() { Err(BrokerError::new(lack)) } else { Ok(roots) }
    }
}

pub(super) fn host_and_port(node: &AMQPUri) -> String {
    match (&node.authority.host, node.authority.port) {
        (host, port) if host.contains(':') => format!("[{host}]:{port}"),
        (host, port) => format!("{host}:{port}"),
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok(nodes) = self.nodes() else { return f.write_str("(a malformed URL)") };
        let hosts: Vec<_> = nodes.iter().map(host_and_port).collect();
        let AMQPUri { scheme, authority, vhost, .. } = &nodes[0];
        let vhost = if vhost == "/" { "" } else { vhost };
        write!(f, "{scheme}://{}@{}/{vhost}", authority.userinfo.username, hosts.join(","))
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_several_hosts_and_shows_no_password() {
        let broker = Broker::parse(" amqps://lab:p%2F@ss,w@one,two:7,[::1]/sky?heartbeat=30\n").unwrap();
        assert_eq!(format!("{broker:?}"), "amqps://lab@one:5671,two:7,[::1]:5671/sky");
        for node in broker.nodes().unwrap() {
            assert_eq!((&*node.authority.userinfo.password, node.query.heartbeat), ("p/@ss,w", Some(30)));
        }
    }

    #[test]
    fn the_usual_spellings_of_the_default_virtual_host_agree() {
        for url in ["amqp://host", "amqp://host/", "amqp://host//", "AMQP://host/%2F"] {
            assert_eq!(Broker::parse(url).unwrap().nodes().unwrap()[0].vhost, "/", "{url}");
        }
    }

    #[test]
    fn a_wrong_url_is_refused_without_being_quoted() {
        for (url, cause) in [
            ("lab:hush@host", "malformed"),
            ("http://lab:hush@host", "malformed"),
            ("amqp://lab:hush", "malformed"),
            ("amqp://lab:hush@", "malformed"),
            ("amqp://lab:hush@one,,two", "malformed"),
            ("amqp://lab:12/hush@host", "%2F"),
            ("amqp://lab@host?password=hush", "only options"),
            ("amqp://lab:hush@host?cacertfile=ca.pem", "amqps://"),
            ("amqps://lab:hush@host?cacertfile=/dev/null", "no certificate"),
            ("amqps://lab:hush@host?cacertfile=/no/such", "cannot read"),
        ] {
            let message = Broker::parse(url).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hush"), "{url}: {message}");
        }
    }

    #[test]
    fn of_a_ca_file_only_the_certificates_are_kept() {
        let (keys, file) = (crate::HeadKeys::generate(), tempfile::NamedTempFile::new().unwrap());
        let pem = format!("\u{feff}{}{}{}", keys.ca, keys.head.key, keys.head.certificate);
        std::fs::write(&file, pem.replace('\n', "\r\n")).unwrap();
        let broker = Broker::parse(&format!("amqps://host?cacertfile={}", file.path().display())).unwrap();
        assert_eq!(broker.roots().unwrap().len(), 2);
        assert!(!broker.ca.unwrap().contains("KEY"));
    }

    #[test]
    fn no_slip_in_a_password_makes_it_show() {
        for slip in (0..128).map(char::from) {
            for place in 0..=8 {
                let mut password = String::from("4711hush");
                password.insert(place, slip);
                let shown = format!("{:?}", Broker::parse(&format!("amqp://lab:{password}@one,two/sky")));
                assert!(!shown.contains("4711") && !shown.contains("hush"), "{password}: {shown}");
            }
        }
    }
}
