//! A connection's TLS settings, read from the credentials folder.

use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};
use writgate_core::{code::Code, value::Failure};
use writgate_tls::{Client, Identity, Roots, SslMode};

use crate::credentials::{CredentialName, Credentials};

#[derive(Clone)]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<CredentialName>,
    /// The client's certificate chain, and its key.
    pub(crate) identity: Option<(CredentialName, CredentialName)>,
}

/// What the files held when they were read.
pub(crate) struct Pems {
    ca: Option<Pem>,
    identity: Option<(Pem, Pem)>,
}

/// How messages name a file, and its content.
type Pem = (String, SecretString);

impl TlsFiles {
    pub(crate) fn read(&self, credentials: &Credentials) -> Result<Pems, Failure> {
        let read = |file| credentials.read(file).map(|pem| (format!("`{}`", file.as_str()), pem));
        let identity = match &self.identity {
            Some((chain, key)) => Some((read(chain)?, read(key)?)),
            None => None,
        };
        Ok(Pems { ca: self.ca.as_ref().map(read).transpose()?, identity })
    }
}

impl Pems {
    pub(crate) fn contents(&self) -> impl Iterator<Item = &SecretString> + Clone {
        let identity = self.identity.iter().flat_map(|(chain, key)| [chain, key]);
        self.ca.iter().chain(identity).map(|(_, content)| content)
    }

    /// `sslmode` is `None` unless the server is PostgreSQL.
    pub(crate) fn client_config(
        &self,
        uses_tls: bool,
        sslmode: Option<SslMode>,
    ) -> Result<ClientConfig, Failure> {
        fn exposed((file, content): &Pem) -> (&str, &[u8]) {
            (file, content.expose_secret().as_bytes())
        }
        let identity = self
            .identity
            .as_ref()
            .map(|(chain, key)| Identity::parse(exposed(chain), exposed(key)));
        let identity = identity.transpose().map_err(invalid)?;
        let ca = self.ca.as_ref().map(exposed).map(|(file, pem)| Roots::parse(file, pem));
        let ca = ca.transpose().map_err(invalid)?;
        Client { ca, uses_tls, identity, sslmode }.config().map_err(invalid)
    }
}

pub(crate) fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new(Code::TlsInvalid, format!("TLS cannot be set up: {why}"))
}
