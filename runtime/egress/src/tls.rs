//! A connection's TLS settings, read from the credentials folder.

use rustls::ClientConfig;
use secrecy::{ExposeSecret, SecretString};
use writgate_core::{code::Code, value::Failure};
use writgate_tls::{Client, Identity, Roots, SslMode, Trust};

use crate::credentials::{CredentialName, Credentials};

#[derive(Clone)]
pub(crate) struct TlsFiles {
    pub(crate) ca: Option<CredentialName>,
    /// The client's certificate chain, and its key.
    pub(crate) identity: Option<(CredentialName, CredentialName)>,
}

/// What the files held when they were read.
pub(crate) struct Pems<'a> {
    ca: Option<Pem<'a>>,
    identity: Option<(Pem<'a>, Pem<'a>)>,
}

struct Pem<'a> {
    file: &'a CredentialName,
    content: SecretString,
}

impl TlsFiles {
    pub(crate) fn read(&self, credentials: &Credentials) -> Result<Pems<'_>, Failure> {
        let read = |file| credentials.read(file).map(|content| Pem { file, content });
        let identity = match &self.identity {
            Some((chain, key)) => Some((read(chain)?, read(key)?)),
            None => None,
        };
        Ok(Pems { ca: self.ca.as_ref().map(read).transpose()?, identity })
    }
}

impl Pem<'_> {
    fn named(&self) -> (String, &[u8]) {
        (format!("`{}`", self.file.as_str()), self.content.expose_secret().as_bytes())
    }
}

impl Pems<'_> {
    pub(crate) fn contents(&self) -> impl Iterator<Item = &SecretString> + Clone {
        let (chain, key) = self.identity.as_ref().map(|(chain, key)| (chain, key)).unzip();
        [self.ca.as_ref(), chain, key].map(|pem| pem.map(|pem| &pem.content)).into_iter().flatten()
    }

    pub(crate) fn client_config(&self, uses_tls: bool) -> Result<ClientConfig, Failure> {
        self.client(uses_tls)?.config().map_err(invalid)
    }

    /// `None` is for plaintext.
    pub(crate) fn postgres_config(
        &self,
        sslmode: Option<SslMode>,
    ) -> Result<ClientConfig, Failure> {
        Client { sslmode, ..self.client(sslmode.is_some())? }.config().map_err(invalid)
    }

    fn client(&self, uses_tls: bool) -> Result<Client, Failure> {
        let ca = self.ca.as_ref().map(Pem::named).map(|(file, pem)| Roots::parse(file, pem));
        let identity =
            self.identity.as_ref().map(|(chain, key)| Identity::parse(chain.named(), key.named()));
        Ok(Client {
            identity: identity.transpose().map_err(invalid)?,
            ..Client::new(Trust::new(ca.transpose().map_err(invalid)?, uses_tls))
        })
    }
}

pub(crate) fn invalid(why: impl std::fmt::Display) -> Failure {
    Failure::new(Code::TlsInvalid, format!("TLS cannot be set up: {why}"))
}
