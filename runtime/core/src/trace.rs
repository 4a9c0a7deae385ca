//! Which trace a proposal belongs to, and whether it is traced at all.

use std::str::FromStr;

use derive_more::Display;
use serde::{Deserialize, Serialize};

/// The agent's own span, as a `traceparent` of W3C Trace Context names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display)]
#[display("00-{trace_id:032x}-{span_id:016x}-{:02x}", u8::from(*is_sampled))]
pub struct TraceParent {
    pub trace_id: u128,
    pub span_id: u64,
    pub is_sampled: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("a traceparent looks like 00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")]
pub struct BadTraceParent;

impl FromStr for TraceParent {
    type Err = BadTraceParent;

    fn from_str(text: &str) -> Result<Self, BadTraceParent> {
        let mut parts = text.trim().split('-');
        let mut hex = |digits: usize| {
            let is_hex = |byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
            let part = parts.next().filter(|it| it.len() == digits && it.bytes().all(is_hex));
            part.and_then(|part| u128::from_str_radix(part, 16).ok()).ok_or(BadTraceParent)
        };
        let (version, trace_id, span_id, flags) = (hex(2)?, hex(32)?, hex(16)?, hex(2)?);
        // A later version may add fields, and must keep these.
        let is_whole = version > 0 || parts.next().is_none();
        let parent = Self { trace_id, span_id: span_id as u64, is_sampled: flags & 1 == 1 };
        let is_valid = is_whole && version != 0xff && trace_id != 0 && span_id != 0;
        is_valid.then_some(parent).ok_or(BadTraceParent)
    }
}

crate::serde_as_text!(TraceParent);

/// Stands in the record of a traced proposal. So the gate samples once, and every process agrees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<TraceParent>,
}

/// Chooses the proposals that are traced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sampler {
    /// Whether a parent's own choice wins over `ratio`.
    pub follows_parent: bool,
    /// From 0 to 1.
    pub ratio: f64,
}

impl Sampler {
    /// The part of a trace's id that is random, in W3C's ids as in a proposal's.
    const RANDOM_VALUES: u128 = 1 << 56;

    pub(crate) fn takes(self, trace_id: u128, parent: Option<TraceParent>) -> bool {
        match parent {
            Some(parent) if self.follows_parent => parent.is_sampled,
            _ => trace_id % Self::RANDOM_VALUES < (self.ratio * Self::RANDOM_VALUES as f64) as u128,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

    #[test]
    fn only_a_well_formed_traceparent_is_read() {
        let read = |text: &str| text.parse::<TraceParent>().ok().map(|it| it.to_string());
        for good in [PARENT.into(), PARENT.replace("-01", "-03"), format!("01{}-x", &PARENT[2..])] {
            assert_eq!(read(&good).as_deref(), Some(PARENT), "{good}");
        }
        for bad in [
            String::new(),
            format!("{PARENT}-x"),
            format!("ff{}", &PARENT[2..]),
            PARENT.to_uppercase(),
            PARENT.replace("-4b", "-+b"),
            PARENT.replace("-4b", "-é"),
            PARENT.replace("-01", ""),
            PARENT.replace("00f067aa0ba902b7", &"0".repeat(16)),
            PARENT.replace("4bf92f3577b34da6a3ce929d0e0e4736", &"0".repeat(32)),
        ] {
            assert_eq!(read(&bad), None, "{bad}");
        }
    }

    #[test]
    fn a_sampler_takes_its_share_unless_it_follows_a_parent() {
        let taken = |follows_parent, ratio, is_sampled: Option<bool>| {
            let parent =
                is_sampled.map(|is_sampled| TraceParent { trace_id: 1, span_id: 1, is_sampled });
            let ids = (0..256).map(|share: u128| u128::MAX << 56 | share << 48 | 0xffff);
            ids.filter(|id| Sampler { follows_parent, ratio }.takes(*id, parent)).count()
        };
        assert_eq!([0.0, 0.25, 1.0].map(|ratio| taken(true, ratio, None)), [0, 64, 256]);
        assert_eq!([false, true].map(|choice| taken(true, 0.25, Some(choice))), [0, 256]);
        assert_eq!([false, true].map(|choice| taken(false, 0.25, Some(choice))), [64, 64]);
    }
}
