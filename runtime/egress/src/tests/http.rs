//! What leaves over HTTP, what comes back, and what is said of it.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use base64::prelude::*;
use tokio::net::{TcpListener, TcpStream};

use super::{mock::*, *};
use crate::Verdict;

async fn ok() -> Mock {
    Mock::always(reply(200, "", "{}")).await
}

#[tokio::test]
async fn a_write_leaves_as_planned_under_the_urls_prefix() {
    for (suffix, prefix) in [("", ""), ("/", ""), ("/api/v1", "/api/v1"), ("/api/v1/", "/api/v1")] {
        let mock = ok().await;
        let rig =
            Rig::bearer(&format!("{}{suffix}", mock.url), "idempotency_header = 'Idempotency-Key'");
        let write = HttpRequest {
            query: vec![("q".into(), "a&'b".into())],
            ..request(Method::Post, "a?b#é", Some("x=1"))
        };
        assert_eq!(rig.send(PlannedWrite::Http(write)).await.0, Fate::Accepted);
        let [seen] = &mock.requests()[..] else { panic!("not one request") };
        assert!(
            seen.starts_with(&format!(
                "POST {prefix}/things/a%3Fb%23%C3%A9?q=a%26%27b HTTP/1.1\r\n"
            )),
            "{seen}"
        );
        assert!(seen.contains(&format!("idempotency-key: {SPENT_FOR}-0\r\n")), "{seen}");
        assert!(seen.ends_with("\r\n\r\nx=1"), "{seen}");
    }
}

#[tokio::test]
async fn nothing_leaves_outside_the_routes_or_under_another_connections_grant() {
    let mock = ok().await;
    let rig = Rig::bearer(&mock.url, "");
    for write in [request(Method::Delete, "a", None), request(Method::Post, "..", None)] {
        assert!(matches!(rig.send(PlannedWrite::Http(write)).await, (Fate::NotSent(_), None)));
    }
    let read = rig.read_granted_for("other", Lane::Read).await;
    assert_eq!(read.unwrap_err().code, Code::WrongConnection);
    let (fate, _) = rig.send_on(Socket::Pooled, cleared("other", post("{}")).await).await;
    assert_eq!(words(&fate), "not-sent wrong-connection");
    assert!(mock.requests().is_empty());
}

#[tokio::test]
async fn a_write_is_sent_once_and_its_fate_is_what_the_host_saw() {
    let cut = |status| Answer::Cut(format!("HTTP/1.1 {status} X\r\ncontent-length: 9\r\n\r\n{{"));
    for (answer, expected, has_reply) in [
        (reply(201, "", "{}"), "accepted", true),
        (reply(200, "", &"x".repeat(REPLY_BYTES + 1)), "accepted", false),
        (cut(200), "accepted", false),
        (reply(307, "location: /things/b\r\n", ""), "unknown target-redirected", true),
        (reply(402, "", "no"), "refused target-refused", true),
        (cut(400), "refused target-refused", false),
        (reply(408, "", ""), "unknown target-timeout", true),
        (reply(429, "retry-after: 0\r\n", ""), "declined target-throttled", true),
        (reply(409, "", "in use"), "declined target-refused", true),
        (reply(404, "", ""), "declined target-refused", true),
        (reply(503, "", ""), "unknown target-error", true),
        (Answer::Cut(String::new()), "unknown reply-lost", false),
        (Answer::Cut("nonsense\r\n\r\n".into()), "unknown reply-lost", false),
        (Answer::Never, "unknown target-timeout", false),
    ] {
        let timeout = if matches!(answer, Answer::Never) { "timeout = '2s'" } else { "" };
        let mock = Mock::always(answer).await;
        let (fate, sent) = Rig::bearer(&mock.url, timeout).send(post("{}")).await;
        assert_eq!(
            (words(&fate).as_str(), sent.is_some(), mock.requests().len()),
            (expected, has_reply, 1)
        );
    }
    let (_kept, closed) = closed_port();
    let (fate, _) = Rig::bearer(&format!("http://{closed}"), "").send(post("{}")).await;
    assert_eq!(words(&fate), "not-sent target-unreachable");
}

#[tokio::test]
async fn a_pooled_connection_that_dies_repeats_a_read_and_never_a_write() {
    let script = |_: &str, before| {
        if before % 2 == 1 { Answer::Cut(String::new()) } else { reply(200, "", "") }
    };
    let mock = Mock::start(None, script).await;
    let rig = Rig::bearer(&mock.url, "");
    assert!(rig.read(Lane::Write).await.is_ok() && rig.read(Lane::Write).await.is_ok());
    assert_eq!(words(&rig.send(post("{}")).await.0), "unknown reply-lost");
    assert_eq!(mock.requests().len(), 4);
}

#[tokio::test]
async fn requests_share_connections() {
    let mock = ok().await;
    let rig = Rig::bearer(&mock.url, "");
    for _ in 0..20 {
        rig.read(Lane::Write).await.unwrap();
        rig.send(post("{}")).await;
    }
    assert!(mock.connections() < 10, "{}", mock.connections());
}

#[tokio::test]
async fn a_reply_that_is_too_large_or_compressed_is_not_passed_on() {
    for (answer, expected) in [
        (reply(200, "", &"x".repeat(REPLY_BYTES)), Ok(REPLY_BYTES)),
        (
            Answer::Whole(format!("HTTP/1.1 200 X\r\n\r\n{}", "x".repeat(REPLY_BYTES + 1))),
            Err("reply-too-large".into()),
        ),
        (reply(200, "content-encoding: gzip\r\n", "x"), Err("reply-unreadable".into())),
    ] {
        let read = Rig::bearer(&Mock::always(answer).await.url, "").read(Lane::Read).await;
        assert_eq!(
            read.map(|reply| reply.body.len()).map_err(|failure| failure.code.to_string()),
            expected
        );
    }
}

#[tokio::test]
async fn each_kind_of_auth_sends_its_header_and_a_reply_that_echoes_it_is_withheld() {
    let basic = BASE64_STANDARD.encode(format!("bot:{SECRET}"));
    for (auth, header) in [
        ("kind = 'bearer'", format!("authorization: Bearer {SECRET}")),
        ("kind = 'header', name = 'X-API-Key'", format!("x-api-key: {SECRET}")),
        (
            "kind = 'header', name = 'Authorization', prefix = 'token '",
            format!("authorization: token {SECRET}"),
        ),
        ("kind = 'basic', username = 'bot'", format!("authorization: Basic {basic}")),
    ] {
        let echo = format!("x-echo: {header}\r\n");
        let mock = Mock::start(None, move |request, before| match before {
            0 => reply(403, "", request),
            1 => reply(200, &echo, ""),
            _ => reply(200, "set-cookie: session=1\r\n", ""),
        })
        .await;
        let rig = Rig::http(&mock.url, &format!("auth = {{ {auth}, credential = 'token' }}"));
        let (Fate::Refused(failure), None) = rig.send(post("{}")).await else { panic!("{auth}") };
        assert!(mock.requests()[0].contains(&format!("{header}\r\n")), "{auth}");
        assert_eq!(failure.message, "`target` answered HTTP 403");
        assert!(failure.private.unwrap().contains("own credential"));
        assert!(rig.read(Lane::Write).await.unwrap_err().is_withheld_reply(), "{auth}");
        assert_eq!(rig.read(Lane::Write).await.unwrap().header("set-cookie"), None);
    }
}

#[tokio::test]
async fn a_write_on_a_new_socket_cannot_meet_one_that_the_target_is_closing() {
    let mock = ok().await;
    let rig = Rig::bearer(&mock.url, "");
    rig.read(Lane::Write).await.unwrap();
    for _ in 0..3 {
        let write = cleared("target", post("{}")).await;
        assert_eq!(rig.send_on(Socket::New, write).await.0, Fate::Accepted);
    }
    assert_eq!(mock.connections(), 4);
}

#[tokio::test]
async fn a_credential_is_read_on_each_use_however_its_file_was_saved() {
    let mock = ok().await;
    let rig = Rig::bearer(&mock.url, "");
    for (file, expected) in [
        ("first-secret\n", Ok("first-secret")),
        ("\u{feff}second-secret\r\n", Ok("second-secret")),
        ("third-secret \n\n", Ok("third-secret")),
        ("\r\n", Err("not-sent credential-missing")),
        ("fourth-secret\nx-more: 1", Err("not-sent credential-invalid")),
    ] {
        rig.put("token", file);
        let (fate, _) = rig.send(post("{}")).await;
        match expected {
            Ok(secret) => {
                assert!(mock.requests().pop().unwrap().contains(&format!("Bearer {secret}\r\n")))
            }
            Err(expected) => assert_eq!(words(&fate), expected),
        }
        assert!(!format!("{fate:?}").contains("-secret"));
    }
    rig.remove("token");
    assert_eq!(words(&rig.send(post("{}")).await.0), "not-sent credential-missing");
    assert_eq!(mock.requests().len(), 3);
}

#[tokio::test]
async fn only_read_actions_use_the_read_url_and_its_credential() {
    let (writes, reads) = (ok().await, Mock::always(reply(200, "", SECRET)).await);
    let keys = format!(
        "read_url = '{}'\nread_auth = {{ kind = 'bearer', credential = 'reader' }}",
        reads.url
    );
    let rig = Rig::bearer(&writes.url, &keys);
    rig.put("reader", "reader-secret");
    rig.read(Lane::Write).await.unwrap();
    rig.remove("token");
    assert!(rig.read(Lane::Read).await.unwrap_err().is_withheld_reply());
    assert!(matches!(&writes.requests()[..], [seen] if seen.contains(SECRET)));
    assert!(
        matches!(&reads.requests()[..], [seen] if seen.contains("reader-secret") && !seen.contains(SECRET))
    );
}

#[tokio::test]
async fn an_oauth2_token_is_kept_until_it_is_refused_or_its_secret_changes() {
    let tokens = Mock::start(None, |request, before| {
        if request.contains(&BASE64_STANDARD.encode("app:tok%2Fen%2B1234567890")) {
            reply(200, "", &format!(r#"{{"access_token":"access-{before}","expires_in":"3600"}}"#))
        } else {
            reply(401, "", r#"{"error":"invalid_client wrong-secret"}"#)
        }
    });
    let tokens = tokens.await;
    let api = Mock::start(None, |request, before| {
        reply(if before == 1 { 401 } else { 200 }, "", request)
    })
    .await;
    let auth = format!(
        "token_url = '{}/token', client_id = 'app', credential = 'token', scope = 'a b'",
        tokens.url
    );
    let rig = Rig::http(&api.url, &format!("auth = {{ kind = 'oauth2', {auth} }}"));

    assert!(rig.read(Lane::Read).await.unwrap_err().is_withheld_reply());
    assert_eq!(words(&rig.send(post("{}")).await.0), "refused target-refused");
    assert_eq!(rig.send(post("{}")).await.0, Fate::Accepted);
    let used: Vec<_> = api.requests().iter().map(|seen| seen.contains("Bearer access-0")).collect();
    assert_eq!(used, [true, true, false]);
    assert!(tokens.requests()[0].ends_with("grant_type=client_credentials&scope=a+b"));

    rig.put("token", "wrong-secret");
    let (Fate::NotSent(failure), _) = rig.send(post("{}")).await else { panic!("it was sent") };
    assert!(failure.message.ends_with("gave no token: (its words are left out)"), "{failure}");
}

#[tokio::test]
async fn tls_trusts_the_private_ca_alone_and_shows_the_client_certificate() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let (certificate, key) = ca.issue("writgate");
    for (server, expected) in [
        (ca.server("127.0.0.1", true), "accepted"),
        (ca.server("other.example.com", true), "not-sent target-unreachable"),
        (stranger.server("127.0.0.1", false), "not-sent target-unreachable"),
    ] {
        let mock = Mock::start(Some(server), |_, _| reply(200, "", "")).await;
        let rig = Rig::bearer(
            &mock.url,
            "ca = 'ca.pem'\nclient_certificate = 'me.pem'\nclient_key = 'me.key'",
        );
        rig.put("ca.pem", "no certificate");
        rig.put("me.pem", &certificate.pem());
        rig.put("me.key", &key.serialize_pem());
        assert_eq!(words(&rig.send(post("{}")).await.0), "not-sent tls-invalid");
        rig.put("ca.pem", &ca.pem().replace('\n', "\r\n"));
        assert_eq!(words(&rig.send(post("{}")).await.0), expected);
    }
}

#[tokio::test]
async fn a_proxy_that_the_config_names_carries_the_request() {
    let (proxy, target) = (Mock::always(reply(200, "", "bWU6cHJveHktc2VjcmV0")).await, ok().await);
    let login = "proxy_auth = { kind = 'basic', username = 'me', credential = 'proxy' }";
    let rig = Rig::bearer(&target.url, &format!("proxy = '{}'\n{login}", proxy.url));
    rig.put("proxy", "proxy-secret");
    assert!(rig.read(Lane::Read).await.unwrap_err().is_withheld_reply());
    let [seen] = &proxy.requests()[..] else { panic!("not one request") };
    assert!(seen.starts_with(&format!("GET {}/things/a ", target.url)), "{seen}");
    assert!(seen.contains("proxy-authorization: Basic bWU6cHJveHktc2VjcmV0"), "{seen}");
    assert!(target.requests().is_empty());
}

#[tokio::test]
async fn a_proxy_sees_nothing_of_a_request_over_tls_and_its_refusal_means_not_sent() {
    let (proxy, (_socket, target)) = (Mock::always(reply(403, "", "")).await, closed_port());
    let more = format!("proxy = '{}'\nca = 'ca.pem'", proxy.url);
    let rig = Rig::bearer(&format!("https://{target}"), &more);
    rig.put("ca.pem", &Authority::new().pem());
    assert_eq!(words(&rig.send(post("{}")).await.0), "not-sent target-unreachable");
    let [seen] = &proxy.requests()[..] else { panic!("not one request") };
    assert!(seen.starts_with(&format!("CONNECT {target} ")) && !seen.contains(SECRET), "{seen}");
}

#[tokio::test]
async fn the_online_check_only_reads_and_says_what_is_wrong() {
    use std::os::unix::fs::PermissionsExt;

    use Verdict::{Error, Ok, Warning};
    for (status, mode, guard, expected) in [
        (200, 0o600, "on", [Ok, Ok, Ok]),
        (401, 0o644, "off", [Warning, Error, Warning]),
        (404, 0o600, "maybe", [Ok, Error, Error]),
    ] {
        let mock = Mock::always(reply(status, "", "")).await;
        let rig = Rig::bearer(
            &mock.url,
            "check_path = '/me'\nguards = ['g']\n[guards.g]\nkind = 'file'\npath = 'switch'",
        );
        rig.put("switch", guard);
        fs::set_permissions(rig.dir.path().join("token"), fs::Permissions::from_mode(mode))
            .unwrap();
        let verdicts: Vec<_> =
            rig.egress.check_online().await.iter().map(|finding| finding.verdict).collect();
        assert_eq!(verdicts, expected);
        assert!(matches!(&mock.requests()[..], [seen] if seen.starts_with("GET /me ")));
    }
}

#[tokio::test]
async fn a_stop_that_comes_while_a_connection_opens_still_holds() {
    let ca = Authority::new();
    let mock = Mock::start(Some(ca.server("127.0.0.1", false)), |_, _| reply(200, "", "")).await;
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rig = Rig::bearer(&format!("https://{}", relay.local_addr().unwrap()), "ca = 'ca.pem'");
    rig.put("ca.pem", &ca.pem());
    for socket in [Socket::Pooled, Socket::New] {
        let is_paused = AtomicBool::new(false);
        let slow_handshake = async {
            let (mut client, _) = relay.accept().await.unwrap();
            is_paused.store(true, Relaxed);
            // Stops that were read within the last 100 ms are not read again.
            tokio::time::sleep(Duration::from_millis(150)).await;
            let mut server = TcpStream::connect(&mock.url["https://".len()..]).await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        };
        let stops = || async {
            if is_paused.load(Relaxed) {
                Err(Failure::new(Code::Paused, "Paused."))
            } else {
                Ok(())
            }
        };
        let permit = cleared("target", post("{}")).await;
        let (routes, memory) = (routes(), CallMemory::unshared());
        let send = rig.target().send(permit, &routes, socket, &memory, stops);
        let ((fate, _), ()) = tokio::join!(send, slow_handshake);
        assert_eq!(words(&fate), "not-sent paused");
    }
    assert_eq!(mock.requests(), [""; 0]);
}

#[tokio::test]
async fn a_connections_headers_go_with_reads_and_writes_and_yield_to_the_handlers() {
    let mock = ok().await;
    let rig = Rig::bearer(&mock.url, "headers = { Stripe-Account = 'acct_1', Accept = 'a/b' }");
    rig.read(Lane::Read).await.unwrap();
    let mut write = request(Method::Post, "a", Some("{}"));
    write.headers.push(("accept".into(), "c/d".into()));
    assert_eq!(rig.send(PlannedWrite::Http(write)).await.0, Fate::Accepted);
    let [read, write] = &mock.requests()[..] else { panic!("{:?}", mock.requests()) };
    assert!(read.contains("stripe-account: acct_1\r\n") && read.contains("accept: a/b\r\n"));
    assert!(write.contains("stripe-account: acct_1\r\n") && !write.contains("a/b"));

    for (header, remedy) in [
        ("Authorization = 'x'", "set it with `auth`"),
        ("X-HTTP-Method-Override = 'DELETE'", "remove it"),
        ("Accept-Encoding = 'gzip'", "remove it"),
        ("A = \"1\\r\\nB: 2\"", "one line"),
        ("A = '1', a = '2'", "stands twice"),
    ] {
        let keys = format!("kind = 'http'\nurl = '{}'\nheaders = {{ {header} }}", mock.url);
        assert!(Rig::load(&keys).err().unwrap().message.contains(remedy), "{header}");
    }
}
