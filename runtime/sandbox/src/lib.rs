//! Runs handlers under wasmtime, and keeps the registry of them.
