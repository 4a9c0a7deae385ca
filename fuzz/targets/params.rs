//! A request's JSON, typed against every shipped handler's params.
#![no_main]

use writgate_fuzz::{SHIPPED, assert_shows_safely, check_typing};
use writgate_schema::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match json::parse(bytes, 16) {
        Ok(sent) => SHIPPED.iter().for_each(|handler| check_typing(&handler.schema.params, &sent)),
        Err(error) => assert_shows_safely(&error.to_string()),
    }
});
