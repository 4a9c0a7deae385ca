//! A route, and a request held against it: a line for the route, a line for the query's one value,
//! which is also the body, then a line for each segment of the path.
#![no_main]

use percent_encoding::percent_decode_str;
use url::Url;
use writgate_core::plan::{HttpRequest, Method};
use writgate_schema::routes::{Route, Routes};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.split('\n').map(String::from);
    let (Some(Ok(route)), Some(value)) =
        (lines.next().map(|line| line.parse::<Route>()), lines.next())
    else {
        return;
    };
    let query = vec![("q".to_owned(), value.clone())];
    let request = HttpRequest {
        method: Method::Post,
        path: lines.collect(),
        query,
        // Without a boundary, the body is searched as a form, as parts and as JSON.
        headers: vec![("Content-Type".into(), "multipart/form-data".into())],
        body: Some(value),
    };
    let Ok(target) = (Routes { read: vec![], write: vec![route.clone()] }).http_write(&request)
    else {
        return;
    };

    // A server must read the very segments and query that were checked, and no others (P2).
    let written = format!("http://target.example/prefix{target}");
    let url = Url::parse(&written).unwrap();
    assert_eq!(url.as_str(), written);
    let decode = |segment| percent_decode_str(segment).decode_utf8().unwrap();
    let segments: Vec<_> = url.path_segments().unwrap().skip(1).map(decode).collect();
    assert!(segments == request.path || request.path.is_empty() && segments == [""]);
    assert_eq!(segments.len(), route.to_string().matches('/').count());
    assert_eq!(url.query_pairs().into_owned().collect::<Vec<_>>(), request.query);
});
