//! Reads a `postgres://` URL as libpq does. No message quotes a part that could be the password.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;

use super::tls::{Tls, TlsOptions};

const DEFAULT_PORT: u16 = 5432;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A connection whose other end is silent for so long counts as lost.
const SILENCE: Duration = Duration::from_secs(10);
const OPTIONS: &str = "host, port, user, password, dbname, sslmode, sslrootcert, sslcert, sslkey, channel_binding, \
                       connect_timeout, application_name, options and target_session_attrs";
const ESCAPES: &str = "in a user's name or password, write @ as %40, / as %2F, ? as %3F and & as %26";

/// Where a ledger in PostgreSQL is, and how to log in. It is shown without the password.
#[derive(Clone)]
pub struct Address(Arc<Parts>);

struct Parts {
    servers: Vec<Server>,
    database: String,
    connect_timeout: Duration,
    tls: Tls,
}

pub(super) struct Server {
    pub name: String,
    pub config: Config,
}

impl Address {
    pub(super) fn servers(&self) -> &[Server] {
        &self.0.servers
    }

    pub(super) fn connect_timeout(&self) -> Duration {
        self.0.connect_timeout
    }

    pub(super) fn tls(&self) -> &Tls {
        &self.0.tls
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<&str> = self.servers().iter().map(|server| server.name.as_str()).collect();
        write!(f, "postgres://{}/{}", names.join(","), self.0.database)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let rest = match url.trim().split_once("://") {
            Some(("postgres" | "postgresql", rest)) => rest,
            _ => return Err("it does not start with postgres://".into()),
        };
        let (authority, rest) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if rest.contains('@') {
            return Err(format!("it has an @ after the host; {ESCAPES}"));
        }
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut options =
            vec![("user", user), ("password", password), ("dbname", path.trim_start_matches('/'))];
        options.extend(query.split('&').map(|option| option.split_once('=').unwrap_or((option, "?"))));

        let (mut hosts, mut ports): (Vec<&str>, Vec<&str>) = hosts.split(',').map(host_and_port).unzip();
        let (mut config, mut tls, mut connect_timeout) =
            (Config::new(), TlsOptions::default(), CONNECT_TIMEOUT);
        config.application_name("oarsman").keepalives_idle(SILENCE / 2).keepalives_interval(SILENCE / 10);
        config.tcp_user_timeout(SILENCE);
        for (key, raw) in options.into_iter().filter(|(key, value)| !key.is_empty() && !value.is_empty()) {
            let value = decode(raw);
            match key {
                "host" => hosts = raw.split(',').collect(),
                "port" => ports = raw.split(',').collect(),
                "user" => _ = config.user(value),
                "password" => _ = config.password(percent_decode_str(raw).collect::<Vec<u8>>()),
                "dbname" => _ = config.dbname(value),
                "application_name" => _ = config.application_name(value),
                "options" => _ = config.options(value),
                "sslmode" => tls.mode = Some(value),
                "sslrootcert" => tls.roots = Some(value),
                "sslcert" => tls.certificate = Some(value),
                "sslkey" => tls.key = Some(value),
                "channel_binding" => {
                    let parsed = format!("postgres://?{key}={raw}").parse::<Config>();
                    let parsed = parsed.map_err(|_| "channel_binding must be disable, prefer or require")?;
                    config.channel_binding(parsed.get_channel_binding());
                }
                "connect_timeout" => {
                    let seconds: u16 =
                        value.parse().map_err(|_| "connect_timeout must be a number of seconds")?;
                    connect_timeout =
                        if seconds == 0 { CONNECT_TIMEOUT } else { Duration::from_secs(seconds.into()) };
                }
                "target_session_attrs" if matches!(raw, "any" | "read-write" | "primary") => {}
                "target_session_attrs" => return Err("a ledger needs target_session_attrs=read-write".into()),
                // It may be the rest of a password.
                _ if query.contains("password=") => {
                    return Err(format!("the options are {OPTIONS}; {ESCAPES}"));
                }
                _ => return Err(format!("there is no option `{key}`; the options are {OPTIONS}")),
            }
        }
        if ports.len() != 1 && ports.len() != hosts.len() {
            return Err("it needs one port, or one for each host".into());
        }
        let servers = hosts.into_iter().zip(ports.into_iter().cycle());
        let servers = servers.map(|(host, port)| server(&config, host, port)).collect::<Result<_, _>>()?;
        let database = config.get_dbname().unwrap_or_default().into();
        Ok(Self(Arc::new(Parts { servers, database, connect_timeout, tls: tls.load()? })))
    }
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        Some((host, port)) => (host, port.trim_start_matches(':')),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}

fn server(common: &Config, host: &str, port: &str) -> Result<Server, String> {
    let host = if host.is_empty() { "/var/run/postgresql".into() } else { decode(host) };
    let port = if port.is_empty() { Ok(DEFAULT_PORT) } else { port.parse() };
    let port = port.map_err(|_| format!("a port is not a number up to 65535; {ESCAPES}"))?;
    let mut config = common.clone();
    config.host(&host).port(port);
    let name = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    Ok(Server { name, config })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(url: &str) -> String {
        url.parse::<Address>().map_or_else(|error| error, |address| address.to_string())
    }

    #[test]
    fn hosts_and_ports_may_be_given_in_each_of_libpqs_ways() {
        assert_eq!(outcome("postgres://a,b:7,[::1]:8/jobs"), "postgres://a:5432,b:7,[::1]:8/jobs");
        assert_eq!(outcome("postgresql:///?host=a,b&port=7&dbname=jobs"), "postgres://a:7,b:7/jobs");
        assert_eq!(outcome("postgres://%2Ftmp/jobs?sslmode=disable"), "postgres:///tmp:5432/jobs");
        assert!(outcome("postgres://a/jobs?sslmod=require").contains("no option `sslmod`"));
        assert!(outcome("postgres://a/jobs?sslmode=yes").contains("verify-full"));
    }

    #[test]
    fn a_password_is_decoded() {
        let address: Address = "postgres://ann:a%2Fb@c@host/jobs".parse().unwrap();
        assert_eq!(address.servers()[0].config.get_password(), Some(&b"a/b@c"[..]));
    }

    #[test]
    fn no_character_in_a_password_makes_it_show() {
        for form in ["postgres://ann:{}@host/jobs", "postgres://host/jobs?password={}", "mysql://ann:{}@host"]
        {
            for (first, second) in
                (' '..='~').flat_map(|first| ":/?@&=,[%".chars().map(move |it| (first, it)))
            {
                let shown = outcome(&form.replace("{}", &format!("zq{first}zq{second}zq")));
                assert!(!shown.contains("zq"), "{first} {second}: {shown}");
            }
        }
    }
}
