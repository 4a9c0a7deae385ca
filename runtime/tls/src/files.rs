//! Reads certificates and keys in PEM form.

use std::{fmt::Display, fs, path::Path, sync::Arc};

use rustls::{
    InconsistentKeys, RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use writgate_core::text::is_utf16;

use crate::certificate::Certificate;

/// What a `ca` holds: the only authorities to trust, or a server's own certificate.
#[derive(Debug)]
pub struct Roots {
    /// How messages name it.
    pub(crate) file: String,
    pub(crate) certificates: Vec<CertificateDer<'static>>,
    /// Those that may vouch for others.
    pub(crate) anchors: RootCertStore,
}

impl Roots {
    pub fn read(path: &Path) -> Result<Self, String> {
        Self::parse(path.display(), &read(path)?)
    }

    pub fn parse(file: impl Display, pem: &[u8]) -> Result<Self, String> {
        let (certificates, mut anchors) = (certificates(&file, pem)?, RootCertStore::empty());
        // rustls would let one server's own certificate vouch for every other name.
        let (servers, authorities): (Vec<_>, Vec<_>) =
            certificates.iter().cloned().partition(|der| {
                Certificate::parse(der).is_some_and(|parsed| parsed.is_authority() == Some(false))
            });
        anchors.add_parsable_certificates(authorities);
        if anchors.is_empty() && servers.is_empty() {
            return Err(format!("the certificates in {file} are damaged; copy the file again"));
        }
        Ok(Self { file: file.to_string(), certificates, anchors })
    }
}

/// A certificate with its chain, and its key.
#[derive(Clone, Debug)]
pub struct Identity(pub Arc<CertifiedKey>);

impl Identity {
    pub fn read(chain: &Path, key: &Path) -> Result<Self, String> {
        Self::parse((chain.display(), &read(chain)?), (key.display(), &read(key)?))
    }

    /// Each comes with the name of its file.
    pub fn parse(
        (chain_file, chain): (impl Display, &[u8]),
        (key_file, key): (impl Display, &[u8]),
    ) -> Result<Self, String> {
        let chain = certificates(&chain_file, chain)?;
        let key = PrivateKeyDer::from_pem_slice(text_of(&key_file, key)?).map_err(|_| {
            format!(
                "{key_file} must hold an unencrypted private key in PEM form, as `openssl pkey` writes"
            )
        })?;
        let key = crate::provider().key_provider.load_private_key(key).map_err(|_| {
            format!(
                "{key_file} must hold an ECDSA or Ed25519 key, or an RSA key of 2048 bits or more"
            )
        })?;
        let pair = CertifiedKey::new(chain, key);
        let is_its_key = match pair.keys_match() {
            Ok(()) | Err(rustls::Error::InconsistentKeys(InconsistentKeys::Unknown)) => true,
            // rustls reads only version 3, and OpenSSL before 3.2 signs a request as version 1.
            Err(_) => {
                let own = pair.cert.first().and_then(|first| Certificate::parse(first));
                let damaged =
                    || format!("the first certificate in {chain_file} is damaged; copy it again");
                own.ok_or_else(damaged)?.public_key() == pair.key.public_key()
            }
        };
        if !is_its_key {
            return Err(format!(
                "{key_file} is not a usable key of {chain_file}: it does not belong to the first \
                 certificate there"
            ));
        }
        Ok(Self(Arc::new(pair)))
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn text_of<'a>(file: &impl Display, pem: &'a [u8]) -> Result<&'a [u8], String> {
    if is_utf16(pem) {
        return Err(format!("{file} is in UTF-16; save the file as UTF-8"));
    }
    Ok(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem))
}

fn certificates(file: &impl Display, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, String> {
    let parsed = CertificateDer::pem_slice_iter(text_of(file, pem)?).collect::<Result<Vec<_>, _>>();
    parsed.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        format!("{file} must hold certificates in PEM form, as `openssl x509` writes")
    })
}
