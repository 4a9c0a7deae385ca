//! What the simulator (`tests/` of this crate) shares with the fault campaign of the real binary:
//! the script that a seed gives, the faults, and the checker of the promises.

pub mod checker;
pub mod dice;
pub mod faults;
pub mod record;
pub mod script;
