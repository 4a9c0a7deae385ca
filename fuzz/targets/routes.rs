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
        query,
        // Without a boundary, the body is searched as a form, as parts and as JSON.
        headers: vec![("Content-Type".into(), "multipart/form-data".into())],
        body: Some(value.into()),
        ..HttpRequest::new(Method::Post, lines.collect())
    };
    let routes = Routes { write: vec![route.clone()], ..Routes::default() };
    let Ok(target) = routes.http_write(&request) else {
        return;
    };

    // A server must read the very segments and query that were checked, and no others (P2).
    let written = format!("http://target.example/prefix{target}");
    let url = Url::parse(&written).unwrap();
    assert_eq!(url.as_str(), written);
    let decode = |segment| percent_decode_str(segment).decode_utf8().unwrap();
    let segments: Vec<_> = url.path_segments().unwrap().skip(1).map(decode).collect();
    assert_eq!(segments.join("/"), request.path.join("/"));
    let route = route.to_string();
    assert_eq!(request.path.len().max(1), route.matches('/').count());
    assert!(route.contains("**") || segments == request.path || segments == [""]);
    assert_eq!(url.query_pairs().into_owned().collect::<Vec<_>>(), request.query);
});
