//! The certificate checks that every TLS client and listener shares.
//!
//! Invariant: no setting turns verification off. Every error is a sentence for an operator, which
//! names the file and the remedy.

mod certificate;
mod files;
pub mod smtp;
mod verifier;

use std::sync::Arc;

use rustls::{
    ClientConfig,
    crypto::{CryptoProvider, aws_lc_rs},
    sign::SingleCertAndKey,
};

pub use crate::files::{Identity, Roots};
use crate::verifier::Verifier;

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(aws_lc_rs::default_provider())
}

/// The `sslmode`s of a PostgreSQL URL that use TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SslMode {
    /// Checked like `VerifyFull`, since a password goes to whoever answers.
    Require,
    /// With a `ca`, any name will do.
    VerifyCa,
    VerifyFull,
}

impl SslMode {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "require" => Some(Self::Require),
            "verify-ca" => Some(Self::VerifyCa),
            "verify-full" => Some(Self::VerifyFull),
            _ => None,
        }
    }
}

pub struct Client {
    /// The only authorities to trust. Without it, the system's are.
    pub ca: Option<Roots>,
    /// If not, the system's roots are not loaded, so the client works on a machine that has none.
    pub uses_tls: bool,
    /// For a server that asks for a client certificate.
    pub identity: Option<Identity>,
    /// `None` unless the server is PostgreSQL.
    pub sslmode: Option<SslMode>,
}

impl Client {
    pub fn new(ca: Option<Roots>, uses_tls: bool) -> Self {
        Self { ca, uses_tls, identity: None, sslmode: None }
    }

    pub fn config(self) -> Result<ClientConfig, String> {
        let verifier = Verifier::new(self.ca, self.uses_tls, self.sslmode)?;
        let builder = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        Ok(match self.identity {
            Some(Identity(key)) => {
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
            }
            None => builder.with_no_client_auth(),
        })
    }
}
