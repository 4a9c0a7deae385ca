//! Decides whether a server's certificate is to be trusted, and says why where it is not.
//!
//! The system's roots get the web's rules. A `ca` also vouches for what curl and psql take and the
//! web forbids: a certificate that stands in the file itself, one of version 1 or marked as an
//! authority that the `ca` signed directly, and a name that is only in the common name. Dates,
//! purpose, name and the server's hold of the key are checked for these too.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{
        WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
        verify_tls13_signature_with_raw_key,
    },
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use writgate_core::text::excerpt;

use crate::{Roots, SslMode, certificate::Certificate};

#[derive(Debug)]
pub(crate) struct Verifier {
    authorities: Authorities,
    sslmode: Option<SslMode>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
enum Authorities {
    System(rustls_platform_verifier::Verifier),
    Only(Roots),
    Nobody,
}

/// It holds a clause that completes "the server's certificate …".
#[derive(Debug, thiserror::Error)]
#[error("the server's certificate {0}")]
struct Untrusted(String);

/// What a server showed in its handshake.
struct Handshake<'a> {
    own: &'a CertificateDer<'a>,
    intermediates: &'a [CertificateDer<'a>],
    host: &'a ServerName<'a>,
    now: UnixTime,
}

impl Verifier {
    pub(crate) fn new(
        ca: Option<Roots>,
        uses_tls: bool,
        sslmode: Option<SslMode>,
    ) -> Result<Self, String> {
        let provider = crate::provider();
        let algorithms = provider.signature_verification_algorithms;
        let authorities = match ca {
            None if uses_tls => Authorities::System(
                rustls_platform_verifier::Verifier::new(provider).map_err(|_| {
                    "the system has no root certificates; install `ca-certificates`, or name a `ca`"
                })?,
            ),
            Some(roots) => Authorities::Only(roots),
            None => Authorities::Nobody,
        };
        Ok(Self { authorities, sslmode, algorithms })
    }

    fn verify_against(&self, roots: &Roots, handshake: &Handshake) -> Result<(), String> {
        let parsed = ParsedCertificate::try_from(handshake.own);
        let chain = parsed.as_ref().map_err(Clone::clone).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(
                parsed,
                &roots.anchors,
                handshake.intermediates,
                handshake.now,
                self.algorithms.all,
            )
        });
        let is_named = self.sslmode == Some(SslMode::VerifyCa)
            || parsed
                .as_ref()
                .is_ok_and(|parsed| verify_server_name(parsed, handshake.host).is_ok());
        if chain.is_ok() && is_named {
            return Ok(());
        }
        let own =
            Certificate::parse(handshake.own).filter(|own| parsed.is_ok() || own.is_version_1());
        let own =
            own.ok_or("cannot be read, or has a critical extension that is unknown; reissue it")?;
        if let Err(error) = chain {
            self.verify_directly(roots, &own, handshake, &error)?;
        }
        if is_named || is_named_in_common_name(roots, &own, handshake) {
            return Ok(());
        }
        Err(self.wrong_name(&own, handshake.host))
    }

    /// For a certificate whose chain the web's rules refused with `error`.
    fn verify_directly(
        &self,
        roots: &Roots,
        own: &Certificate,
        handshake: &Handshake,
        error: &Error,
    ) -> Result<(), String> {
        let file = &roots.file;
        own.check_dates(handshake.now)?;
        if !own.is_for_servers() {
            return Err("is not for servers; reissue it with `extendedKeyUsage=serverAuth`".into());
        }
        if roots.certificates.iter().any(|root| root == handshake.own) {
            return Ok(());
        }
        let mut authorities = roots.certificates.iter().filter_map(|root| Certificate::parse(root));
        let Some(issuer) = authorities.find(|root| own.is_signed_by(root, self.algorithms.all))
        else {
            let is_unusual = own.is_version_1() || own.is_authority() == Some(true);
            return Err(match error {
                Error::InvalidCertificate(fault) if !is_unusual && !is_about_its_issuer(fault) => {
                    format!("has a chain to {file} that does not hold ({fault}); reissue it")
                }
                _ => format!(
                    "is not in {file}, nor signed by one there with SHA-256 or better; add it, or \
                     the authority that signed it, to that file"
                ),
            });
        };
        // A server's own certificate may vouch only for one that renews it, with the same key.
        let is_renewal = issuer.public_key().is_some_and(|key| own.public_key() == Some(key));
        // Only rustls can hold a certificate to an authority's constraints, and it did not.
        if issuer.constrains_names() || issuer.is_authority() == Some(false) && !is_renewal {
            return Err(format!(
                "is not one that its issuer in {file} may vouch for; have an authority reissue it \
                 with `CA:FALSE` and a permitted `subjectAltName`, or add it to that file"
            ));
        }
        Ok(())
    }

    fn wrong_name(&self, own: &Certificate, host: &ServerName) -> String {
        let names = own.alternative_names().unwrap_or_default();
        if names.is_empty() && own.has_common_name(host) {
            return "has its name only as CN; reissue it with a `subjectAltName`".into();
        }
        let names = match own.common_name() {
            Some(name) if names.is_empty() => name.into(),
            _ => names.join(", "),
        };
        let otherwise = match self.sslmode {
            Some(_) => "or write `sslmode=verify-ca` and name a `ca`",
            None => "or reissue it with that host as a `subjectAltName`",
        };
        if names.is_empty() {
            return format!("names no host; use another certificate, {otherwise}");
        }
        format!("is for `{}`, not the URL's host; use that name, {otherwise}", excerpt(&names, 60))
    }

    fn explain_system(&self, error: &Error, handshake: &Handshake) -> String {
        let own = Certificate::parse(handshake.own);
        if let Some(Err(dates)) = own.as_ref().map(|own| own.check_dates(handshake.now)) {
            return dates;
        }
        match (error, own) {
            (
                Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                ),
                Some(own),
            ) => self.wrong_name(&own, handshake.host),
            _ => {
                "is not one that the system's authorities vouch for; name a file that holds it, or \
                 the authority that signed it, as `ca`"
                    .into()
            }
        }
    }
}

fn is_about_its_issuer(fault: &CertificateError) -> bool {
    matches!(fault, CertificateError::UnknownIssuer | CertificateError::BadSignature)
}

/// Constraints cover only alternative names, so a common name would be a way round them.
fn is_named_in_common_name(roots: &Roots, own: &Certificate, handshake: &Handshake) -> bool {
    let is_unconstrained = |der: &CertificateDer| {
        Certificate::parse(der).is_some_and(|authority| !authority.constrains_names())
    };
    own.alternative_names().is_some_and(|names| names.is_empty())
        && own.has_common_name(handshake.host)
        && roots.anchors.roots.iter().all(|anchor| anchor.name_constraints.is_none())
        && handshake.intermediates.iter().all(is_unconstrained)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let handshake = Handshake { own, intermediates, host, now };
        let verified = match &self.authorities {
            Authorities::System(system) => system
                .verify_server_cert(own, intermediates, host, ocsp, now)
                .map_err(|error| self.explain_system(&error, &handshake)),
            Authorities::Only(roots) => {
                self.verify_against(roots, &handshake).map(|()| ServerCertVerified::assertion())
            }
            Authorities::Nobody => Err("was not expected; write the URL with TLS".into()),
        };
        verified.map_err(|mut why| {
            if self.sslmode == Some(SslMode::Require) {
                why += " (`sslmode=require` verifies here)";
            }
            OtherError(Arc::new(Untrusted(why))).into()
        })
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(old) = Certificate::parse(certificate).filter(Certificate::is_version_1) else {
            return verify_tls12_signature(message, certificate, signed, &self.algorithms);
        };
        let of_scheme =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        match old.has_signed(message, signed.signature(), of_scheme.flat_map(|(_, all)| *all)) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let old = Certificate::parse(certificate).filter(Certificate::is_version_1);
        match old.and_then(|old| old.public_key()) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
            }
            None => verify_tls13_signature(message, certificate, signed, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
