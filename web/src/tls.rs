//! Reads certificates and keys from PEM files, for the server and the client.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{
        CertificateDer, PrivateKeyDer,
        pem::{self, PemObject},
    },
};
use tejo_core::{Error, Result};

/// The files that a server needs for HTTPS.
pub(crate) struct TlsFiles {
    pub(crate) certificate_chain: PathBuf,
    pub(crate) key: PathBuf,
}

impl TlsFiles {
    pub(crate) fn server_config(&self) -> Result<ServerConfig> {
        let builder = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .map_err(|cause| Error::permanent(&cause).with_source(cause))?;
        let chain = read_certificates(&self.certificate_chain)?;
        let key =
            PrivateKeyDer::from_pem_file(&self.key).map_err(|cause| not_pem(&self.key, cause))?;

        let config = builder.with_no_client_auth().with_single_cert(chain, key);
        config.map_err(|cause| {
            let message = format!(
                "{chain} and {key} are no certificate and its key: {cause}",
                chain = self.certificate_chain.display(),
                key = self.key.display()
            );
            Error::usage(message).with_source(cause)
        })
    }
}

pub(crate) fn crypto_provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    rustls::crypto::ring::default_provider().into()
}

pub(crate) fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|cause| not_pem(path, cause))
}

fn not_pem(path: &Path, cause: pem::Error) -> Error {
    let message = format!("cannot read {path} as PEM: {cause}", path = path.display());
    Error::usage(message).with_source(cause)
}
