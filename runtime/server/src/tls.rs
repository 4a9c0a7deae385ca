//! A listener's certificate, which follows its files so that a renewal needs no restart.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};
use writgate_tls::Identity;

const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub struct Tls(pub(crate) TlsAcceptor);

impl Tls {
    /// Both files are in PEM form. The certificate may be followed by its chain.
    pub fn from_files(certificate: PathBuf, key: PathBuf) -> Result<Self, String> {
        let current = Mutex::new((Identity::read(&certificate, &key)?, Instant::now()));
        let builder = ServerConfig::builder_with_provider(writgate_tls::provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        let files = Files { certificate, key, current };
        let mut config = builder.with_no_client_auth().with_cert_resolver(Arc::new(files));
        config.alpn_protocols = vec![b"http/1.1".into()];
        Ok(Self(Arc::new(config).into()))
    }
}

#[derive(Debug)]
struct Files {
    certificate: PathBuf,
    key: PathBuf,
    /// With the time at which the files were last read.
    current: Mutex<(Identity, Instant)>,
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (pair, read_at) = &mut *self.current.lock();
        if read_at.elapsed() >= RELOAD_INTERVAL {
            *read_at = Instant::now();
            // A renewal replaces one file before the other, so keep the old pair until the new one
            // loads.
            match Identity::read(&self.certificate, &self.key) {
                Ok(newer) => *pair = newer,
                Err(why) => tracing::warn!("the listener keeps its old certificate: {why}"),
            }
        }
        Some(pair.0.clone())
    }
}
