//! A connection's TLS settings. The server's certificate and name are always verified.

use std::sync::Arc;

use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use rustls_platform_verifier::BuilderVerifierExt;
use secrecy::{ExposeSecret, SecretString};
use writgate_core::value::Failure;

use crate::credentials::{CredentialName, Credentials};

#[derive(Clone)]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<CredentialName>,
    /// The client's certificate chain, and its key.
    pub(crate) identity: Option<(CredentialName, CredentialName)>,
}

/// What the files held when they were read.
pub(crate) struct Pems {
    ca: Option<SecretString>,
    identity: Option<(SecretString, SecretString)>,
}

impl TlsFiles {
    pub(crate) fn read(&self, credentials: &Credentials) -> Result<Pems, Failure> {
        let identity = match &self.identity {
            Some((chain, key)) => Some((credentials.read(chain)?, credentials.read(key)?)),
            None => None,
        };
        Ok(Pems { ca: credentials.read_if_named(self.ca.as_ref())?, identity })
    }
}

impl Pems {
    pub(crate) fn contents(&self) -> impl Iterator<Item = &SecretString> + Clone {
        self.ca.iter().chain(self.identity.iter().flat_map(|(chain, key)| [chain, key]))
    }

    /// The only roots to trust, where the connection has a private CA.
    pub(crate) fn roots(&self) -> Result<Option<Vec<CertificateDer<'static>>>, Failure> {
        self.ca.as_ref().map(|pem| certificates(pem, "ca")).transpose()
    }

    /// Without `is_needed` it trusts nobody, so that plain connections work on a machine that has no roots.
    pub(crate) fn client_config(&self, is_needed: bool) -> Result<ClientConfig, Failure> {
        let builder = ClientConfig::builder_with_provider(Arc::new(
            rustls::crypto::aws_lc_rs::default_provider(),
        ))
        .with_safe_default_protocol_versions()
        .map_err(invalid)?;
        let builder = match self.roots()? {
            None if is_needed => builder.with_platform_verifier().map_err(invalid)?,
            roots => {
                let mut store = RootCertStore::empty();
                roots
                    .into_iter()
                    .flatten()
                    .try_for_each(|root| store.add(root))
                    .map_err(invalid)?;
                builder.with_root_certificates(store)
            }
        };
        let Some((chain, key)) = &self.identity else { return Ok(builder.with_no_client_auth()) };
        let key = PrivateKeyDer::from_pem_slice(key.expose_secret().as_bytes()).map_err(|_| {
            invalid("`client_key` must hold an unencrypted private key in PEM form")
        })?;
        builder
            .with_client_auth_cert(certificates(chain, "client_certificate")?, key)
            .map_err(invalid)
    }
}

fn certificates(pem: &SecretString, key: &str) -> Result<Vec<CertificateDer<'static>>, Failure> {
    let parsed = CertificateDer::pem_slice_iter(pem.expose_secret().as_bytes())
        .collect::<Result<Vec<_>, _>>();
    let found = parsed.ok().filter(|certificates| !certificates.is_empty());
    found.ok_or_else(|| invalid(format!("`{key}` must hold certificates in PEM form")))
}

pub(crate) fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new("tls-invalid", format!("TLS cannot be set up: {why}"))
}
