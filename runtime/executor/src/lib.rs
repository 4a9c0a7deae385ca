//! Inspects, verifies, spends, applies, observes and recovers.
