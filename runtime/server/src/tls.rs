//! A listener's certificate, which follows its files so that a renewal needs no restart.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs::default_provider,
        pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
        server::{ClientHello, ResolvesServerCert},
        sign::CertifiedKey,
    },
};

const READ_AGAIN: Duration = Duration::from_secs(2);

pub struct Tls(pub(crate) TlsAcceptor);

impl Tls {
    /// Both files are in PEM form. The certificate may be followed by its chain.
    pub fn from_files(certificate: PathBuf, key: PathBuf) -> Result<Self, String> {
        let current = Mutex::new((read_pair(&certificate, &key)?, Instant::now()));
        let builder = ServerConfig::builder_with_provider(Arc::new(default_provider()))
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
    current: Mutex<(Arc<CertifiedKey>, Instant)>,
}

impl ResolvesServerCert for Files {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (pair, read_at) = &mut *self.current.lock();
        if read_at.elapsed() >= READ_AGAIN {
            *read_at = Instant::now();
            // A renewal replaces one file before the other.
            match read_pair(&self.certificate, &self.key) {
                Ok(newer) => *pair = newer,
                Err(why) => tracing::warn!("the listener keeps its old certificate: {why}"),
            }
        }
        Some(pair.clone())
    }
}

fn read_pair(certificate: &Path, key: &Path) -> Result<Arc<CertifiedKey>, String> {
    let read = |path: &Path| {
        fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let (chain, secret) = (read(certificate)?, read(key)?);
    let (certificate, key) = (certificate.display(), key.display());
    let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain
        .filter(|chain| !chain.is_empty())
        .ok_or_else(|| format!("{certificate} must hold certificates in PEM form"))?;
    let secret = PrivateKeyDer::from_pem_slice(&secret)
        .map_err(|_| format!("{key} must hold an unencrypted private key in PEM form"))?;
    CertifiedKey::from_der(chain, secret, &default_provider())
        .map(Arc::new)
        .map_err(|error| format!("{key} is not a usable key of {certificate}: {error}"))
}
