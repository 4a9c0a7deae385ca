//! The parts of a certificate that rustls does not show, and those of one that it cannot read.

use std::net::IpAddr;

use rustls::pki_types::{
    ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use x509_cert::{
    Version,
    der::{
        Decode, Encode, EncodeValue,
        oid::{AssociatedOid, ObjectIdentifier},
    },
    ext::pkix::{
        BasicConstraints, ExtendedKeyUsage, NameConstraints, SubjectAltName, name::GeneralName,
    },
    spki::AlgorithmIdentifierOwned,
};

const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
const SERVER_AUTH: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.5.5.7.3.1");

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(crate) struct Certificate(x509_cert::Certificate);

impl Certificate {
    pub(crate) fn parse(der: &[u8]) -> Option<Self> {
        x509_cert::Certificate::from_der(der).ok().map(Self)
    }

    pub(crate) fn is_version_1(&self) -> bool {
        let signed = &self.0.tbs_certificate;
        signed.version == Version::V1 && signed.extensions.is_none()
    }

    pub(crate) fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'static>> {
        self.0.tbs_certificate.subject_public_key_info.to_der().ok().map(Into::into)
    }

    pub(crate) fn check_dates(&self, now: UnixTime) -> Result<(), String> {
        let validity = self.0.tbs_certificate.validity;
        let (from, until) = (validity.not_before, validity.not_after);
        if now.as_secs() < from.to_unix_duration().as_secs() {
            return Err(format!("is not valid before {from}; compare the clocks"));
        }
        if now.as_secs() > until.to_unix_duration().as_secs() {
            return Err(format!("expired at {until}; renew it"));
        }
        Ok(())
    }

    pub(crate) fn is_for_servers(&self) -> bool {
        let purposes = self.0.tbs_certificate.get::<ExtendedKeyUsage>();
        purposes.is_ok_and(|found| found.is_none_or(|(_, all)| all.0.contains(&SERVER_AUTH)))
    }

    /// `None` where the certificate has no basic constraints.
    pub(crate) fn is_authority(&self) -> Option<bool> {
        let constraints = self.0.tbs_certificate.get::<BasicConstraints>();
        constraints.map_or(Some(false), |found| found.map(|(_, constraints)| constraints.ca))
    }

    /// Whether it is an authority that may vouch only for some names.
    pub(crate) fn constrains_names(&self) -> bool {
        let mut extensions = self.0.tbs_certificate.extensions.iter().flatten();
        extensions.any(|extension| extension.extn_id == NameConstraints::OID)
    }

    /// The hosts in its `subjectAltName`. `None` where that cannot be read.
    pub(crate) fn alternative_names(&self) -> Option<Vec<String>> {
        let extension = self.0.tbs_certificate.get::<SubjectAltName>().ok()?;
        let names = extension.into_iter().flat_map(|(_, names)| names.0);
        let hosts = names.filter_map(|name| match name {
            GeneralName::DnsName(name) => Some(name.to_string()),
            GeneralName::IpAddress(address) => {
                let bytes = address.as_bytes();
                let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let address = address.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
                Some(address.map(|address| address.to_string()).unwrap_or_default())
            }
            _ => None,
        });
        Some(hosts.collect())
    }

    /// The last one, which is the most specific.
    pub(crate) fn common_name(&self) -> Option<&str> {
        let parts = self.0.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
        let name = parts.rev().find(|part| part.oid == COMMON_NAME)?;
        str::from_utf8(name.value.value()).ok()
    }

    pub(crate) fn has_common_name(&self, host: &ServerName) -> bool {
        let Some(name) = self.common_name() else { return false };
        let ServerName::DnsName(host) = host else {
            return name.parse::<IpAddr>().is_ok_and(|address| ServerName::from(address) == *host);
        };
        let host = host.as_ref().trim_end_matches('.');
        match name.strip_prefix("*.").filter(|domain| domain.contains('.')) {
            Some(domain) => {
                host.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
            }
            None => name.eq_ignore_ascii_case(host),
        }
    }

    pub(crate) fn is_signed_by(&self, issuer: &Self, algorithms: &[Algorithm]) -> bool {
        let x509_cert::Certificate { tbs_certificate: signed, signature_algorithm, signature } =
            &self.0;
        let (Ok(message), Some(signature)) = (signed.to_der(), signature.as_bytes()) else {
            return false;
        };
        let is_named =
            |algorithm: &&Algorithm| is(signature_algorithm, &algorithm.signature_alg_id());
        signed.issuer == issuer.0.tbs_certificate.subject
            && signed.signature == *signature_algorithm
            && issuer.has_signed(&message, signature, algorithms.iter().filter(is_named))
    }

    /// Whether its key made the signature, with one of these algorithms.
    pub(crate) fn has_signed<'a>(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithms: impl Iterator<Item = &'a Algorithm>,
    ) -> bool {
        let key = &self.0.tbs_certificate.subject_public_key_info;
        let Some(bytes) = key.subject_public_key.as_bytes() else { return false };
        algorithms
            .filter(|algorithm| is(&key.algorithm, &algorithm.public_key_alg_id()))
            .any(|algorithm| algorithm.verify_signature(bytes, message, signature).is_ok())
    }
}

/// rustls holds an algorithm's identifier as its DER without the outer header.
fn is(identifier: &AlgorithmIdentifierOwned, encoded: &[u8]) -> bool {
    let mut own = Vec::new();
    identifier.encode_value(&mut own).is_ok() && own == encoded
}
