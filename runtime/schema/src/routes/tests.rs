//! No request leaves its handler's routes.

use proptest::prelude::*;
use writgate_core::plan::{Mail, MailHeaders, SqlStatement};

use super::*;

fn routes(read: &[&str], write: &[&str]) -> Routes {
    let parse = |list: &[&str]| list.iter().map(|route| route.parse().unwrap()).collect();
    Routes { read: parse(read), write: parse(write), ..Routes::default() }
}

fn request(method: Method, path: &[&str]) -> HttpRequest {
    let path = path.iter().map(ToString::to_string).collect();
    HttpRequest::new(method, path)
}

fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn outcome<T>(result: &Result<T, Failure>) -> Result<&T, &str> {
    result.as_ref().map_err(|failure| failure.code.as_str())
}

#[test]
fn a_value_stays_one_encoded_segment_or_is_refused() {
    let routes = routes(&["GET /v1/*/items"], &[]);
    for (value, encoded) in [
        ("example.com.", Some("example.com.")),
        ("a-b_c~d:e@f", Some("a-b_c~d:e@f")),
        ("a?b", Some("a%3Fb")),
        ("a#b", Some("a%23b")),
        ("a;b c+*", Some("a%3Bb%20c%2B%2A")),
        ("100%", Some("100%25")),
        ("é", Some("%C3%A9")),
        ("", None),
        (".", None),
        ("..", None),
        (".. ", None),
        ("..;", None),
        ("..;a=b", None),
        (";a", None),
        ("%2e%2E", None),
        ("a/b", None),
        ("a%2Fb", None),
        ("a\\b", None),
        ("a\r\nb", None),
        ("a\0", None),
        (&"é".repeat(2000), None),
    ] {
        let found = routes.http_read(&request(Method::Get, &["v1", value, "items"]));
        let expected = encoded.map(|encoded| format!("/v1/{encoded}/items"));
        assert_eq!(outcome(&found), expected.as_ref().ok_or("invalid-path"), "{value:?}");
    }
}

#[test]
fn a_request_needs_a_route_with_its_method_and_every_segment() {
    use Method::{Delete, Get, Head, Post};
    let routes = routes(
        &["GET /", "GET /a/*", "GET /slash/", "GET /both/", "GET /both/*", "GET /$batch"],
        &["POST /a"],
    );
    for (method, path, as_read, as_write) in [
        (Get, &[][..], Some("/"), None),
        (Get, &["a", "1"], Some("/a/1"), None),
        (Get, &["$batch"], Some("/%24batch"), None),
        (Get, &["slash", ""], Some("/slash/"), None),
        (Get, &["slash"], None, None),
        (Get, &["both", ""], None, None),
        (Get, &["a", ""], None, None),
        (Get, &["a"], None, None),
        (Get, &["A", "1"], None, None),
        (Get, &["*", "1"], None, None),
        (Get, &["a", "1", "2"], None, None),
        (Head, &["a", "1"], None, None),
        (Post, &["a"], None, Some("/a")),
        (Post, &["a", "1"], None, None),
        (Delete, &["a"], None, None),
    ] {
        let request = request(method, path);
        assert_eq!(routes.http_read(&request).ok().as_deref(), as_read, "{request:?}");
        assert_eq!(routes.http_write(&request).ok().as_deref(), as_write, "{request:?}");
    }
}

#[test]
fn a_read_never_writes_whatever_the_routes_say() {
    let routes = routes(&["POST /a", "GET /a"], &["GET /a"]);
    let with_body = HttpRequest { body: Some("".into()), ..request(Method::Get, &["a"]) };
    for refused in [
        routes.http_read(&request(Method::Post, &["a"])),
        routes.http_read(&with_body),
        routes.http_write(&request(Method::Get, &["a"])),
    ] {
        assert_eq!(outcome(&refused), Err("route-not-allowed"));
    }
}

#[test]
fn only_listed_headers_with_plain_values_pass() {
    let routes = routes(&["GET /a"], &[]);
    for (headers, passes) in [
        (&[("Accept", "application/json"), ("Stripe-Version", "2025-01-01")][..], true),
        (&[("if-match", "\"7\""), ("x-github-api-version", "2022-11-28")], true),
        (&[("Authorization", "Bearer x")], false),
        (&[("cookie", "a=b")], false),
        (&[("host", "example.com")], false),
        (&[("idempotency-key", "1")], false),
        (&[("x-http-method-override", "DELETE")], false),
        (&[("range", "bytes=0-3")], false),
        (&[("accept-encoding", "gzip")], false),
        (&[("accept", "a\r\nhost: b")], false),
        (&[("accept", &"a".repeat(1025))], false),
        (&[("accept", "a"), ("ACCEPT", "b")], false),
    ] {
        let request = HttpRequest { headers: pairs(headers), ..request(Method::Get, &["a"]) };
        let expected = if passes { Ok(()) } else { Err("header-not-allowed") };
        assert_eq!(outcome(&routes.http_read(&request)).map(drop), expected, "{headers:?}");
    }
}

#[test]
fn no_parameter_overrides_the_method() {
    let routes = routes(&[], &["POST /a"]);
    let post = request(Method::Post, &["a"]);
    for (name, passes) in [
        ("method", true),
        ("payment_method", true),
        ("_method", false),
        ("_METHOD", false),
        (".method", false),
        ("_method[]", false),
        ("$httpMethod", false),
        ("X-HTTP-Method-Override", false),
    ] {
        let in_query = HttpRequest { query: pairs(&[(name, "DELETE")]), ..post.clone() };
        let in_form =
            HttpRequest { body: Some(format!("a=1&{name}=DELETE").into()), ..post.clone() };
        assert_eq!(routes.http_write(&in_query).is_ok(), passes, "{name}");
        assert_eq!(routes.http_write(&in_form).is_ok(), passes, "{name}");
    }
    let text = HttpRequest {
        headers: pairs(&[("content-type", "application/json")]),
        body: Some(r#"{"body":"what does a&_method=PUT do?"}"#.into()),
        ..post
    };
    assert!(routes.http_write(&text).is_ok());
}

#[test]
fn a_body_of_any_type_overrides_the_method_only_with_one_that_has_a_route() {
    const JSON: &str = "application/json";
    const PARTS: &str = "multipart/form-data; boundary=b";
    let part = |headers: &str| format!("--b\r\n{headers}\r\n\r\nDELETE\r\n--b--\r\n");
    let named = |name: &str| part(&format!("Content-Disposition: form-data; {name}"));
    let (narrow, wide) = (routes(&[], &["POST /a"]), routes(&[], &["POST /a", "DELETE /a"]));
    for (kind, body, overrides) in [
        (JSON, r#"{"a":[{}],"_method":"DELETE"}"#.into(), true),
        (JSON, "\u{feff} {\"a\":\"}\\\"\", \"\\u005fMETHOD\"\n: \"delete\"}".into(), true),
        (JSON, r#"{"n":1e999,"_method":"POST","_method":"DELETE"}"#.into(), true),
        ("text/plain", r#"{"X-HTTP-Method-Override":"DELETE"}"#.into(), true),
        (JSON, r#"{"method":"DELETE","httpMethod":"DELETE","a":"_method"}"#.into(), false),
        (JSON, r#"{"data":{"_method":"DELETE"},"text":"\"_method\":\"DELETE\""}"#.into(), false),
        (PARTS, named(r#"name="_method""#), true),
        (PARTS, named("\r\n NAME=_method"), true),
        (PARTS, named("name*=UTF-8''%5Fmethod"), true),
        (PARTS, part("Content-ID: _method"), true),
        (PARTS, named(r#"name="file"; filename="_method""#), false),
        ("multipart/form-data", "_method=DELETE".into(), true),
        ("application/x-www-form-urlencoded", "a=1;_method%5Bx%5D=DELETE".into(), true),
        ("application/x-www-form-urlencoded", "metadata[_method]=DELETE".into(), false),
    ] {
        let headers = pairs(&[("Content-Type", kind)]);
        let post =
            HttpRequest { headers, body: Some(body.into()), ..request(Method::Post, &["a"]) };
        assert_eq!(narrow.http_write(&post).is_err(), overrides, "{:?}", post.body);
        assert!(wide.http_write(&post).is_ok(), "{:?}", post.body);
    }
    for body in [r#"{"_method":"PUT"}"#, r#"{"_method":["DELETE"]}"#] {
        let post = HttpRequest { body: Some(body.into()), ..request(Method::Post, &["a"]) };
        assert_eq!(outcome(&wide.http_write(&post)), Err("route-not-allowed"), "{body}");
    }
}

#[test]
fn a_value_names_a_custom_method_only_where_the_route_says_so() {
    for (value, expected) in [
        ("42", [true, false, true]),
        ("2030-01-31T12:00:00Z", [true, false, true]),
        ("42:cancel", [false, true, true]),
        (":cancel", [false, false, true]),
        ("42:delete", [false, false, true]),
        ("42%3Acancel", [false, false, true]),
        ("42:cancel;a", [false, false, true]),
        ("42:cancel ", [false, false, true]),
        ("urn:job:a42", [false, false, true]),
    ] {
        let passes = ["*", "*:cancel", "*:*"].map(|segment| {
            let routes = routes(&[], &[&format!("POST /jobs/{segment}")]);
            routes.http_write(&request(Method::Post, &["jobs", value])).is_ok()
        });
        assert_eq!(passes, expected, "{value}");
    }
}

#[test]
fn statements_and_mail_need_their_own_routes() {
    let sql = routes(&["SQL get"], &["SQL set"]);
    let write = |names: &[&str]| {
        let statement =
            |name: &&str| SqlStatement { name: name.to_string(), arguments: [].into(), rows: 1 };
        sql.check_write(&PlannedWrite::Sql(names.iter().map(statement).collect())).is_ok()
    };
    assert_eq!([sql.sql_read("get").is_ok(), sql.sql_read("set").is_ok()], [true, false]);
    assert_eq!([write(&["set"]), write(&["set", "get"]), write(&[])], [true, false, false]);

    let mail = PlannedWrite::Mail(Mail {
        sender: "a@example.com".into(),
        recipients: vec!["b@example.com".into()],
        subject: String::new(),
        body: String::new(),
        headers: MailHeaders::default(),
    });
    assert!(sql.check_write(&mail).is_err());
    assert!(routes(&[], &["MAIL"]).check_write(&mail).is_ok());
}

#[test]
fn a_route_is_read_as_written_or_refused_with_the_reason() {
    for (written, expected) in [
        (" get  /v1/refunds/* ", Ok("GET /v1/refunds/*")),
        ("POST /jobs/*:cancel", Ok("POST /jobs/*:cancel")),
        ("POST /jobs/*:", Err("one whole segment")),
        ("POST /$batch/", Ok("POST /$batch/")),
        ("sql get_customer", Ok("SQL get_customer")),
        ("MAIL", Ok("MAIL")),
        ("/v1/refunds", Err("a method and a path")),
        ("TRACE /", Err("a method and a path")),
        ("GET https://example.com/a", Err("names no host")),
        ("GET /a?b=c", Err("no query")),
        ("GET /a/{id}", Err("write `*`")),
        ("GET /a/**/b/*%2F*:*", Ok("GET /a/**/b/*%2F*:*")),
        ("GET /a/**/b/**", Err("at most one")),
        ("GET /a/***", Err("one whole segment")),
        ("GET /a%2Fb", Err("the host encodes")),
        ("GET /a/../b", Err("only dots")),
        ("GET //a", Err("empty")),
        ("SQL select * from t", Err("the name of")),
    ] {
        match (written.parse::<Route>(), expected) {
            (Ok(route), Ok(shown)) => assert_eq!(route.to_string(), shown),
            (Err(error), Err(reason)) => assert!(error.to_string().contains(reason), "{error}"),
            (found, _) => panic!("{written}: {found:?}"),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_url_parser_sees_the_very_segment_and_query_that_were_checked(
        value in r"([./\\;%?#&=+'^| :@*\ta]|%2[eEfF]|\PC){0,5}",
        name in r"[a&=#']{0,4}",
        argument in r"(?s)([&=+#%' ]|.){0,8}",
    ) {
        let request = HttpRequest {
            query: pairs(&[(&name, &argument)]),
            ..request(Method::Get, &["v1", &value, "items"])
        };
        match routes(&["GET /v1/*/items"], &[]).http_read(&request) {
            Ok(target) => {
                let written = format!("https://example.com/prefix{target}");
                let url = url::Url::parse(&written).unwrap();
                prop_assert_eq!(url.as_str(), &written);
                let path = percent_encoding::percent_decode_str(url.path()).decode_utf8().unwrap();
                let segments: Vec<_> = path.split(['/', '\\']).collect();
                prop_assert_eq!(segments, ["", "prefix", "v1", &value, "items"]);
                prop_assert_eq!(url.query_pairs().into_owned().collect::<Vec<_>>(), request.query);
            }
            Err(failure) => prop_assert_eq!(failure.code, Code::InvalidPath),
        }
    }

    #[test]
    fn a_value_with_slashes_arrives_whole_between_the_routes_own_segments(
        value in r"([./\\;%?# ab]|/a|\.\.|%2[eEfF]){0,7}",
        wildcard in prop::sample::select(vec!["**", "*%2F*"]),
    ) {
        let routes = routes(&[&format!("GET /v1/{wildcard}/items")], &[]);
        if let Ok(target) = routes.http_read(&request(Method::Get, &["v1", &value, "items"])) {
            let decode = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
            let url = url::Url::parse(&format!("https://example.com{target}")).unwrap();
            prop_assert_eq!(url.path(), &target);
            prop_assert_eq!(decode(&target), format!("/v1/{value}/items"));
            prop_assert!(wildcard == "**" || target.matches('/').count() == 3);
            let twice = decode(&decode(&target));
            prop_assert!(twice.split(['/', '\\']).skip(1).all(|it| !["", ".", ".."].contains(&it)));
        }
    }
}
