//! Mutual TLS between nodes. Each trusts one authority, and takes any certificate that it has made
//! for [`NAME`].

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};
use tejo_core::{
    Error, Result,
    engine::{check_name, disk},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::read;

/// The DNS name in every node's certificate. Addresses change, and are in none.
pub(crate) const NAME: &str = "tejo-node";

const AUTHORITY: &str = "authority";

pub(crate) fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "the other provider needs a much longer build")]
    rustls::crypto::ring::default_provider()
}

pub(crate) fn load(folder: &Path) -> Result<(TlsAcceptor, TlsConnector)> {
    let [authority, chain, key] =
        ["ca.pem", "cert.pem", "key.pem"].map(|name| read(folder.join(name)));
    let authority = authority?;
    let chain = chain?;
    let key = key?;
    let configure = || -> Result<_, Box<dyn std::error::Error>> {
        let mut roots = RootCertStore::empty();
        let provider = Arc::new(provider());
        for certificate in CertificateDer::pem_slice_iter(&authority) {
            roots.add(certificate?)?;
        }
        let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(&key)?;
        let verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone())
                .build()?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?;
        let server = server
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
        Ok((
            Arc::new(server).into(),
            Arc::new(
                client
                    .with_root_certificates(roots)
                    .with_client_auth_cert(chain, key)?,
            )
            .into(),
        ))
    };
    configure().map_err(|cause| {
        Error::usage(format!(
            "the certificates in {} cannot be used: {cause}; make them with `cluster certs`",
            folder.display()
        ))
    })
}

fn write(folder: &Path, name: &str, pem: &[u8]) -> Result {
    let path = folder.join(name);
    let mode = if name == "key.pem" { 0o600 } else { 0o644 };
    disk::create_folder(folder)?;
    let file = File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(&path);
    file.and_then(|mut file| file.write_all(pem))
        .map_err(disk::failed("write", &path))
}

/// Makes `folder/NODE` for each node, and `folder/authority` unless that is there from an earlier
/// call.
pub fn make_certificates(folder: &Path, nodes: &[String]) -> Result {
    for node in nodes {
        check_name("a node's name", node)?;
        if node == AUTHORITY || folder.join(node).exists() {
            return Err(Error::usage(format!(
                "{} is taken; remove it, or choose another name",
                folder.join(node).display()
            )));
        }
    }
    let home = folder.join(AUTHORITY);
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "Tejo cluster authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    if !home.exists() {
        let key = KeyPair::generate().map_err(Error::permanent)?;
        write(&home, "key.pem", key.serialize_pem().as_bytes())?;
        write(
            &home,
            "ca.pem",
            authority
                .self_signed(&key)
                .map_err(Error::permanent)?
                .pem()
                .as_bytes(),
        )?;
    }
    let key = KeyPair::from_pem(&String::from_utf8_lossy(&read(home.join("key.pem"))?));
    let key = key.map_err(|cause| {
        Error::usage(format!(
            "{} is no key: {cause}",
            home.join("key.pem").display()
        ))
    })?;
    let issuer = Issuer::new(authority, key);
    let trusted = read(home.join("ca.pem"))?;
    for node in nodes {
        let make = || {
            let mut own = CertificateParams::new([NAME.to_owned()])?;
            let key = KeyPair::generate()?;
            own.distinguished_name.push(DnType::CommonName, node);
            own.extended_key_usages = vec![
                ExtendedKeyUsagePurpose::ServerAuth,
                ExtendedKeyUsagePurpose::ClientAuth,
            ];
            Ok::<_, rcgen::Error>((own.signed_by(&key, &issuer)?.pem(), key.serialize_pem()))
        };
        let (certificate, key) = make().map_err(Error::permanent)?;
        for (name, pem) in [
            ("ca.pem", &trusted[..]),
            ("cert.pem", certificate.as_bytes()),
            ("key.pem", key.as_bytes()),
        ] {
            write(&folder.join(node), name, pem)?;
        }
    }
    Ok(())
}
