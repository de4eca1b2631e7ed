//! The files that a TLS client is given.

use std::path::Path;

use tejo_core::{Error, Result, unblock};

use crate::io::Endpoint;

/// In PEM.
pub(super) struct Certificates {
    /// Without it, the system's authorities are trusted.
    pub(super) authority: Option<Vec<u8>>,
    /// The client's own certificate and key.
    pub(super) identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Certificates {
    /// They are read for each connection, so that renewed ones are taken up.
    pub(super) async fn of(endpoint: &Endpoint) -> Result<Self> {
        // With two providers in a program, rustls would otherwise panic rather than choose.
        #[allow(deprecated, reason = "the other provider needs a much longer build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let endpoint = endpoint.clone();
        unblock(move || {
            let read = |path: &str| {
                std::fs::read(path).map_err(|cause| Error::file("read", Path::new(path), &cause))
            };
            let [authority, certificate, key] =
                ["ca", "cert", "cert_key"].map(|name| endpoint.options.text(name).map(read));
            if certificate.is_some() != key.is_some() {
                return Err(Error::usage(format!(
                    "{endpoint} has only one of `cert` and `cert_key`; give both"
                )));
            }
            Ok(Self {
                authority: authority.transpose()?,
                identity: certificate.transpose()?.zip(key.transpose()?),
            })
        })
        .await
    }
}
