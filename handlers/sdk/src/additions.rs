//! Requests with a binary or multipart body, or with an id that an earlier write's reply gives.

use crate::{Part, Place, Placeholder, Plan, Request, host};

impl Plan {
    /// Adds a request with these bytes as its body. Give the request its `content-type`.
    pub fn write_bytes(self, request: Request, bytes: &[u8]) -> Self {
        host::bodies::set_bytes(index(self.writes.len()), bytes);
        self.write(request)
    }

    /// Adds a request with a `multipart/form-data` body.
    pub fn write_parts(self, request: Request, parts: &[Part]) -> Self {
        host::bodies::set_parts(index(self.writes.len()), parts);
        self.write(request)
    }

    /// Has the host fill a place of the request that was added last. Put any text there.
    pub fn fill(self, placeholder: &Placeholder) -> Self {
        host::placeholders::set(index(self.writes.len().saturating_sub(1)), placeholder);
        self
    }
}

fn index(place: usize) -> u32 {
    u32::try_from(place).unwrap_or(u32::MAX)
}

impl Part {
    pub fn field(name: &str, text: &str) -> Self {
        Self { name: name.into(), file_name: None, content_type: None, data: text.into() }
    }

    pub fn file(name: &str, file_name: &str, content_type: &str, data: impl Into<Vec<u8>>) -> Self {
        let (file_name, content_type) = (Some(file_name.into()), Some(content_type.into()));
        Self { name: name.into(), file_name, content_type, data: data.into() }
    }
}

impl Placeholder {
    /// The id is at the JSON `pointer` in the reply to the write `from_write`, counted from 0.
    /// `pattern` must match all of it.
    pub fn new(place: Place, from_write: u32, pointer: &str, pattern: &str) -> Self {
        Self { place, from_write, pointer: pointer.into(), pattern: pattern.into() }
    }
}
