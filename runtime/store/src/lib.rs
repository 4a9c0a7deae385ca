//! The store that the roles share, and its audit chain.
