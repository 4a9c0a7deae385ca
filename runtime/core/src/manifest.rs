//! A handler's `handler.toml`.
