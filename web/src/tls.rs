//! Certificates and keys from PEM files.

use std::{path::Path, sync::Arc};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tejo_core::{Error, Result};

fn unreadable(path: &Path) -> impl Fn(rustls::pki_types::pem::Error) -> Error {
    move |cause| {
        Error::usage(format!(
            "cannot read {path} as PEM: {cause}",
            path = path.display()
        ))
    }
}

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(unreadable(path))
}

pub(crate) fn server_config(certificate: &Path, key: &Path) -> Result<ServerConfig> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::permanent)?;
    let chain = certificates(certificate)?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(unreadable(key))?;
    config
        .with_no_client_auth()
        .with_single_cert(chain, secret)
        .map_err(|cause| {
            Error::usage(format!(
                "{} and {} are no certificate and its key: {cause}",
                certificate.display(),
                key.display()
            ))
        })
}
