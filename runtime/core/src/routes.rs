//! The routes that a handler may read and write.
