//! TLS, with libpq's modes but a safer default: a server on another machine is verified.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{
    PostgresUrl,
    fault::{Fault, Result},
};

/// A URL's `ssl…` parameters.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Tls {
    pub mode: Option<Mode>,
    pub roots: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    /// Whether the handshake leaves out the name of the host (SNI).
    pub omits_name: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl FromStr for Mode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "disable" => Self::Disable,
            "allow" | "prefer" => Self::Prefer,
            "require" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" => Self::VerifyFull,
            _ => return Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into()),
        })
    }
}

/// Whether to use TLS, and how. This reads files.
pub(super) fn configure(url: &PostgresUrl) -> Result<(SslMode, MakeRustlsConnect)> {
    let tls = &url.tls;
    let mode = match tls.mode {
        _ if url.config.get_hosts().iter().all(|host| matches!(host, Host::Unix(_))) => Mode::Disable,
        Some(mode) => mode,
        None if url.is_local() && tls.roots.is_none() => Mode::Prefer,
        None => Mode::VerifyFull,
    };
    let trusts_system = tls.roots.as_deref() == Some(Path::new("system"));
    let usual_file = || std::env::home_dir().map(|home| home.join(".postgresql/root.crt")).filter(|file| file.exists());
    let file = tls.roots.clone().or_else(usual_file).filter(|_| !trusts_system);

    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with far less C than aws-lc")]
    let provider = Arc::new(ring::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier: Arc<dyn ServerCertVerifier> = match (mode, file) {
        (Mode::VerifyFull, None) => Arc::new(rustls_platform_verifier::Verifier::new(provider.clone())?),
        // Anyone can get a certificate from a public authority, so only the name in it proves something.
        (_, None) if trusts_system || mode == Mode::VerifyCa => {
            let why = "the system's authorities serve only sslmode=verify-full; use that, or give sslrootcert a file";
            return Err(Fault::Unusable(why.into()));
        }
        (Mode::Disable | Mode::Prefer, _) | (_, None) => {
            Arc::new(Verifier { roots: None, checks_name: false, algorithms })
        }
        (_, Some(file)) => {
            let mut roots = RootCertStore::empty();
            certificates(&file)?.into_iter().try_for_each(|root| roots.add(root))?;
            Arc::new(Verifier { roots: Some(roots), checks_name: mode == Mode::VerifyFull, algorithms })
        }
    };

    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match (&tls.certificate, &tls.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
            builder.with_client_auth_cert(certificates(certificate)?, key)?
        }
        _ => return Err(Fault::Unusable("give both sslcert and sslkey, or neither".into())),
    };
    config.enable_sni = !tls.omits_name;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    let negotiation = match mode {
        Mode::Disable => SslMode::Disable,
        Mode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    };
    Ok((negotiation, MakeRustlsConnect::new(config)))
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(unreadable(file, "it holds no certificate")),
        found => found.map_err(|error| unreadable(file, error)),
    }
}

fn unreadable(file: &Path, why: impl std::fmt::Display) -> Fault {
    Fault::Unusable(format!("cannot read {} ({why}); give the path of a PEM file", file.display()))
}

/// Checks as much of the server's certificate as the mode asks for.
#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let certificate = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(&certificate, roots, intermediates, now, self.algorithms.all)?;
            if self.checks_name {
                verify_server_name(&certificate, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
