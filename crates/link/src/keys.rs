//! The certificates of one head, and the credentials that it hands out.

use std::fmt;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
};
use serde::{Deserialize, Serialize};

use crate::Credentials;
use crate::credentials::Identity;

/// The name in every head's certificate. The CA tells heads apart, so hosts' names play no part.
pub(crate) const HEAD_NAME: &str = "head.oarsman.invalid";
pub(crate) const RELAY_NAME: &str = "relay.oarsman.invalid";
const WORKER_NAME: &str = "worker.oarsman.invalid";
const CA_NAME: &str = "ca.oarsman.invalid";

/// A CA and the only three certificates that it will ever sign: its own key is not kept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeadKeys {
    pub(crate) ca: String,
    pub(crate) head: CertifiedKey,
    worker: CertifiedKey,
    relay: CertifiedKey,
}

/// Both parts are PEM.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CertifiedKey {
    pub certificate: String,
    pub key: String,
}

impl HeadKeys {
    /// # Panics
    /// If the operating system gives no random bytes.
    pub fn generate() -> Self {
        Self::try_generate().expect("the operating system gives random bytes")
    }

    pub fn worker_credentials(&self, addresses: Vec<String>) -> Credentials {
        let identity = Identity::Worker(self.worker.clone());
        Credentials { addresses, ca: self.ca.clone(), broker: None, identity }
    }

    pub fn client_credentials(&self, addresses: Vec<String>, token: String) -> Credentials {
        Credentials { addresses, ca: self.ca.clone(), broker: None, identity: Identity::Token(token) }
    }

    /// A certificate and its key, as PEM. Its name is not the head's, so no client would give it a token.
    pub fn relay_key(&self) -> String {
        format!("{}{}", self.relay.certificate, self.relay.key)
    }

    fn try_generate() -> Result<Self, rcgen::Error> {
        let mut ca = timeless(CA_NAME)?;
        ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        let ca = CertifiedIssuer::self_signed(ca, KeyPair::generate()?)?;
        // Each certificate has one purpose, so that neither can stand in for the other.
        let issue = |name, purpose| {
            let mut params = timeless(name)?;
            params.extended_key_usages = vec![purpose];
            let key = KeyPair::generate()?;
            let certificate = params.signed_by(&key, &ca)?.pem();
            Ok::<_, rcgen::Error>(CertifiedKey { certificate, key: key.serialize_pem() })
        };
        Ok(Self {
            ca: ca.pem(),
            head: issue(HEAD_NAME, ExtendedKeyUsagePurpose::ServerAuth)?,
            worker: issue(WORKER_NAME, ExtendedKeyUsagePurpose::ClientAuth)?,
            relay: issue(RELAY_NAME, ExtendedKeyUsagePurpose::ServerAuth)?,
        })
    }
}

/// Valid on any clock, even on a node that has just booted into 1970.
fn timeless(name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new([name.to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, name);
    params.not_before = rcgen::date_time_ymd(1970, 1, 1);
    params.not_after = rcgen::date_time_ymd(9999, 12, 31);
    Ok(params)
}

impl fmt::Debug for CertifiedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CertifiedKey").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, UnixTime};

    use super::*;
    use crate::{LinkError, Peer, TlsListener, connect, handshake, tls};

    /// What the head and the caller each make of a handshake.
    async fn meet(head: &HeadKeys, caller: Credentials) -> (Result<Peer, LinkError>, Result<(), LinkError>) {
        let listener = TlsListener::bind("127.0.0.1:0", head).await.unwrap();
        let caller = caller.with_addresses(listener.addresses());
        tokio::join!(admit_anyone(&listener), async { connect(&caller).await.map(drop) })
    }

    async fn admit_anyone(listener: &TlsListener) -> Result<Peer, LinkError> {
        Ok(listener.accept().await.unwrap().handshake(async |_| Ok(())).await?.0)
    }

    /// Whom the head sees in a caller that picks its key and token freely.
    async fn identify(keys: &HeadKeys, key: Option<&CertifiedKey>, token: Option<&str>) -> Option<Peer> {
        let listener = TlsListener::bind("127.0.0.1:0", keys).await.unwrap();
        let call = async {
            let tcp = tokio::net::TcpStream::connect(listener.local_addr()).await?;
            let mut stream =
                tls::connector(&keys.ca, key)?.connect(HEAD_NAME.try_into().unwrap(), tcp).await?;
            handshake::introduce(&mut stream, token).await
        };
        tokio::join!(admit_anyone(&listener), call).0.ok()
    }

    #[tokio::test]
    async fn a_workers_key_with_a_token_is_still_a_worker() {
        let keys = HeadKeys::generate();
        assert_eq!(identify(&keys, Some(&keys.worker), Some("token")).await, Some(Peer::Worker));
    }

    #[tokio::test]
    async fn a_caller_with_neither_key_nor_token_is_nobody() {
        assert_eq!(identify(&HeadKeys::generate(), None, None).await, None);
    }

    #[tokio::test]
    async fn the_workers_certificate_cannot_pose_as_the_head() {
        let keys = HeadKeys::generate();
        let impostor = HeadKeys { head: keys.worker.clone(), ..keys.clone() };
        let (head, caller) = meet(&impostor, keys.client_credentials(vec![], "token".into())).await;
        assert!(head.is_err(), "the token must not reach an impostor");
        assert!(caller.unwrap_err().is_refusal());
    }

    #[tokio::test]
    async fn a_relay_cannot_pose_as_the_head() {
        let keys = HeadKeys::generate();
        let impostor = HeadKeys { head: keys.relay.clone(), ..keys.clone() };
        let (head, caller) = meet(&impostor, keys.client_credentials(vec![], "token".into())).await;
        assert!(head.is_err() && caller.is_err());
    }

    #[tokio::test]
    async fn only_the_workers_certificate_makes_a_worker() {
        let keys = HeadKeys::generate();
        for worker in [HeadKeys::generate().worker, keys.head.clone()] {
            let (head, caller) =
                meet(&keys, HeadKeys { worker, ..keys.clone() }.worker_credentials(vec![])).await;
            assert!(matches!(head, Err(LinkError::WrongKey)), "{head:?}");
            assert!(caller.unwrap_err().is_refusal());
        }
    }

    #[test]
    fn the_heads_certificate_is_valid_on_any_clock() {
        let keys = HeadKeys::generate();
        let certificate = CertificateDer::from_pem_slice(keys.head.certificate.as_bytes()).unwrap();
        let roots = tls::roots(&keys.ca).unwrap();
        let verifier = WebPkiServerVerifier::builder_with_provider(roots, tls::provider()).build().unwrap();
        for years in [0, 5000] {
            let now = UnixTime::since_unix_epoch(Duration::from_secs(years * 365 * 86_400));
            let name = HEAD_NAME.try_into().unwrap();
            assert!(verifier.verify_server_cert(&certificate, &[], &name, &[], now).is_ok());
        }
    }
}
