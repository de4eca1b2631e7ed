//! Mutual TLS between nodes, and the making of their certificates.
//!
//! Each node trusts one certificate authority, and accepts any certificate that the authority has
//! issued for [`NODE_DNS_NAME`].

use std::{fs::File, io::Write, os::unix::fs::OpenOptionsExt, path::Path, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
    version::TLS13,
};
use tejo_core::{
    Error, Result,
    engine::{check_name, disk},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{crypto, settings::read_file};

/// The DNS name in every node's certificate. No certificate holds an address, because addresses
/// change.
pub(super) const NODE_DNS_NAME: &str = "tejo-node";

/// The folder, beside those of the nodes, that holds the authority's key and certificate.
const AUTHORITY_FOLDER: &str = "authority";

const AUTHORITY_FILE: &str = "ca.pem";
const CERTIFICATE_FILE: &str = "cert.pem";
const KEY_FILE: &str = "key.pem";

/// Both sides of a node's TLS. Each presents the node's certificate and checks the peer's.
pub(super) struct MutualTls {
    pub(super) acceptor: TlsAcceptor,
    pub(super) connector: TlsConnector,
}

impl MutualTls {
    /// Reads a node's folder, as [`make_certificates`] writes it.
    pub(super) fn load(folder: &Path) -> Result<Self> {
        let authority = read_file(folder.join(AUTHORITY_FILE))?;
        let chain = read_file(folder.join(CERTIFICATE_FILE))?;
        let key = read_file(folder.join(KEY_FILE))?;

        Self::from_pem(&authority, &chain, &key).map_err(|cause| {
            let message = format!(
                "the certificates in {folder} cannot be used: {cause}; make them with `cluster \
                 certs`",
                folder = folder.display()
            );
            Error::usage(message).with_source(cause)
        })
    }

    fn from_pem(
        authority: &[u8],
        chain: &[u8],
        key: &[u8],
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let mut roots = RootCertStore::empty();
        for certificate in CertificateDer::pem_slice_iter(authority) {
            roots.add(certificate?)?;
        }
        let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<Vec<_>, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(key)?;
        let provider = Arc::new(crypto::provider());

        let client_verifier =
            WebPkiClientVerifier::builder_with_provider(roots.clone().into(), provider.clone())
                .build()?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(client_verifier)
            .with_single_cert(chain.clone(), key.clone_key())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(chain, key)?;

        Ok(Self {
            acceptor: Arc::new(server).into(),
            connector: Arc::new(client).into(),
        })
    }
}

/// Makes the folder `folder/NODE` for each node, with its certificate and key.
///
/// They are issued by the authority in `folder/authority`, which is made unless it is there from an
/// earlier call. No file is ever overwritten.
pub fn make_certificates(folder: &Path, nodes: &[String]) -> Result {
    for node in nodes {
        check_name("a node's name", node)?;
        let node_folder = folder.join(node);
        if node == AUTHORITY_FOLDER || node_folder.exists() {
            return Err(Error::usage(format!(
                "{path} is taken; remove it, or choose another name",
                path = node_folder.display()
            )));
        }
    }

    let authority_folder = folder.join(AUTHORITY_FOLDER);
    if !authority_folder.exists() {
        create_authority(&authority_folder)?;
    }
    let issuer = load_issuer(&authority_folder)?;
    let authority_pem = read_file(authority_folder.join(AUTHORITY_FILE))?;

    for node in nodes {
        let key = KeyPair::generate().map_err(generation_failed)?;
        let certificate = issue_certificate(node, &key, &issuer).map_err(generation_failed)?;

        let node_folder = folder.join(node);
        write_pem(&node_folder, AUTHORITY_FILE, &authority_pem)?;
        write_pem(&node_folder, CERTIFICATE_FILE, certificate.pem())?;
        write_pem(&node_folder, KEY_FILE, key.serialize_pem())?;
    }
    Ok(())
}

/// The authority's description. It is fixed, so that its key is enough to issue more certificates.
fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "Tejo cluster authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn create_authority(folder: &Path) -> Result {
    let key = KeyPair::generate().map_err(generation_failed)?;
    write_pem(folder, KEY_FILE, key.serialize_pem())?;

    let certificate = authority_params()
        .self_signed(&key)
        .map_err(generation_failed)?;
    write_pem(folder, AUTHORITY_FILE, certificate.pem())
}

fn load_issuer(folder: &Path) -> Result<Issuer<'static, KeyPair>> {
    let path = folder.join(KEY_FILE);
    let pem = read_file(&path)?;
    let key = KeyPair::from_pem(&String::from_utf8_lossy(&pem)).map_err(|cause| {
        let message = format!("{path} is no key: {cause}", path = path.display());
        Error::usage(message).with_source(cause)
    })?;
    Ok(Issuer::new(authority_params(), key))
}

fn issue_certificate(
    node: &str,
    key: &KeyPair,
    issuer: &Issuer<'_, KeyPair>,
) -> Result<rcgen::Certificate, rcgen::Error> {
    let mut params = CertificateParams::new([NODE_DNS_NAME.to_owned()])?;
    params.distinguished_name.push(DnType::CommonName, node);
    params.extended_key_usages = vec![
        ExtendedKeyUsagePurpose::ServerAuth,
        ExtendedKeyUsagePurpose::ClientAuth,
    ];
    params.signed_by(key, issuer)
}

fn generation_failed(cause: rcgen::Error) -> Error {
    Error::permanent(format!("cannot make a certificate: {cause}")).with_source(cause)
}

/// Writes a new file. Only its owner can read a private key.
fn write_pem(folder: &Path, name: &str, pem: impl AsRef<[u8]>) -> Result {
    disk::create_folder(folder)?;

    let path = folder.join(name);
    let mode = if name == KEY_FILE { 0o600 } else { 0o644 };
    File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(&path)
        .and_then(|mut file| file.write_all(pem.as_ref()))
        .map_err(disk::failed("write", &path))
}
