//! Cedar policy: allow, escalate or block.
