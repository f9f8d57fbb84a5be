//! TLS, checked as far as libpq would for the same `sslmode`.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::database::Address;
use crate::database::url::Tls;
use crate::error::{Error, Result};

/// Blocks.
pub(super) fn connector(address: &Address) -> Result<MakeRustlsConnect> {
    let provider = Arc::new(crypto::aws_lc_rs::default_provider());
    let verifier = Verifier {
        authorities: authorities(address)?,
        checks_name: address.tls == Tls::VerifyName,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::caused_by)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let config = match address.option("sslcert").zip(address.option("sslkey")) {
        Some((chain, key)) => {
            let key = PrivateKeyDer::from_pem_file(key).map_err(|why| unreadable(key, why))?;
            builder.with_client_auth_cert(certificates(chain)?, key).map_err(Error::caused_by)?
        }
        None => builder.with_no_client_auth(),
    };
    Ok(MakeRustlsConnect::new(config))
}

/// `None` if any certificate will do.
fn authorities(address: &Address) -> Result<Option<RootCertStore>> {
    let trusted = match (address.tls, address.authority()) {
        (Tls::Disable, _) => return Ok(None),
        (_, Some(file)) => certificates(&file.to_string_lossy())?,
        (Tls::VerifyName, None) => rustls_native_certs::load_native_certs().certs,
        _ => return Ok(None),
    };
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(trusted);
    Ok(Some(store))
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let all = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    all.map_err(|why| unreadable(file, why))
}

fn unreadable(file: &str, why: impl std::fmt::Display) -> Error {
    Error::new(format!("cannot read {file}: {why}"))
}

#[derive(Debug)]
struct Verifier {
    authorities: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.authorities {
            let parsed = ParsedCertificate::try_from(certificate)?;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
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
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
