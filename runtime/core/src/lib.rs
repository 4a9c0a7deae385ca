//! Plans, intents, grants, limits and the lifecycle. No I/O; time is an argument.

pub mod action;
pub mod actor;
pub mod audit;
pub mod batch;
pub mod budget;
pub mod caps;
pub mod checkpoint;
pub mod code;
pub mod digest;
pub mod grant;
pub mod identity;
pub mod intent;
pub mod keys;
pub mod lifecycle;
pub mod limits;
pub mod link;
pub mod names;
pub mod observation;
#[cfg(feature = "openapi")]
mod openapi;
pub mod outcome;
pub mod pause;
pub mod plan;
pub mod proof;
pub mod proposal;
mod reversal;
pub mod ruling;
pub mod text;
pub mod time;
pub mod trace;
pub mod undo;
pub mod value;

/// Gives a type that has `Display` and `FromStr` the same text as its JSON and TOML form.
#[macro_export]
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = <String as serde::Deserialize>::deserialize(deserializer)?;
                text.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// The settings of every property test: the same few cases on each run, and no files written.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
