//! `sslmode` and its companions, with libpq's meanings.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::Certificate;
use x509_cert::der::oid::db::{rfc4519::CN, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};

#[derive(Default)]
pub(super) struct TlsOptions {
    pub mode: Option<String>,
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

pub(super) struct Tls {
    /// The second is tried when the server turns down the first.
    pub modes: &'static [SslMode],
    pub connector: MakeRustlsConnect,
}

impl TlsOptions {
    pub fn load(self) -> Result<Tls, String> {
        let trusts_system = self.roots.as_deref() == Some("system");
        let mode = self.mode.as_deref().unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
        let modes: &[SslMode] = match mode {
            "disable" => &[SslMode::Disable],
            "allow" => &[SslMode::Disable, SslMode::Require],
            "prefer" => &[SslMode::Prefer, SslMode::Disable],
            "require" | "verify-ca" | "verify-full" => &[SslMode::Require],
            _ => {
                return Err(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()
                );
            }
        };
        let file = |given: &Option<String>, usual: &str| {
            let usual =
                || Some(std::env::home_dir()?.join(".postgresql").join(usual)).filter(|it| it.exists());
            given.as_ref().map(PathBuf::from).or_else(usual).filter(|_| mode != "disable")
        };
        let trusted = match file(&self.roots, "root.crt") {
            _ if trusts_system && mode != "verify-full" => {
                return Err("sslrootcert=system needs sslmode=verify-full".into());
            }
            _ if trusts_system => Some(rustls_native_certs::load_native_certs().certs),
            Some(path) => Some(certificates("sslrootcert", path)?),
            None if mode.starts_with("verify") => {
                return Err(format!("sslmode={mode} needs sslrootcert=FILE, or sslrootcert=system"));
            }
            None => None,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        // As for links, ring is the far lighter build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Verifier { trusted, roots, checks_name: mode == "verify-full", algorithms };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match file(&self.certificate, "postgresql.crt") {
            Some(certificate) => {
                let path = file(&self.key, "postgresql.key").ok_or("sslcert needs sslkey")?;
                let unfit =
                    |error: &dyn ToString| format!("sslkey {}: {}", path.display(), error.to_string());
                let key = PrivateKeyDer::from_pem_file(&path).map_err(|error| unfit(&error))?;
                builder
                    .with_client_auth_cert(certificates("sslcert", certificate)?, key)
                    .map_err(|it| unfit(&it))?
            }
            None => builder.with_no_client_auth(),
        };
        Ok(Tls { modes, connector: MakeRustlsConnect::new(config) })
    }
}

fn certificates(option: &str, path: PathBuf) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(&path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{option} {} holds no PEM certificate", path.display())),
        found => found.map_err(|error| format!("{option} {}: {error}", path.display())),
    }
}

#[derive(Debug)]
struct Verifier {
    /// With none, any certificate will do.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let fields = parse(certificate)?.tbs_certificate;
        // A self-signed certificate is usually marked as an authority's, and rustls takes no such one from a server.
        if !trusted.contains(certificate) {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        } else if fields.validity.not_after.to_unix_duration().as_secs() < now.as_secs() {
            return Err(CertificateError::Expired.into());
        }
        // For libpq the common name counts where there are no other names.
        let has_other_names =
            fields.extensions.iter().flatten().any(|it| it.extn_id == ID_CE_SUBJECT_ALT_NAME);
        let mut attributes = fields.subject.0.iter().flat_map(|names| names.0.iter());
        let is_named = !has_other_names
            && attributes
                .any(|it| it.oid == CN && it.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()));
        if self.checks_name && !is_named {
            verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    /// By the bare key, so that a certificate of version 1 serves where none is checked.
    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = parse(certificate)?.tbs_certificate.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse(certificate: &CertificateDer) -> Result<Certificate, CertificateError> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}
