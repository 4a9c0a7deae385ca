//! What an SMTP server is told, and what is said of a mail.

use std::sync::Arc;

use base64::prelude::*;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::TcpListener,
};
use writgate_core::plan::{Mail, MailHeaders};

use super::{mock::Authority, *};

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Clone, Copy, PartialEq)]
enum Offers {
    Tls,
    StartTls,
    Nothing,
}

/// Sends `mail` to a server that answers the line starting with `quirk.0` with `quirk.1`, or hangs
/// up if that is empty. Returns the fate and all that the server heard.
async fn send(
    scheme: &str,
    keys: &str,
    offers: Offers,
    quirk: (&'static str, &'static str),
    mail: Mail,
) -> (Fate, String) {
    let ca = Authority::new();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let auth = "auth = { kind = 'password', username = 'bot', credential = 'token' }";
    let rig = Rig::new(&format!(
        "kind = 'smtp'\nurl = '{scheme}://{}'\n{auth}\n{keys}",
        listener.local_addr().unwrap()
    ));
    rig.put("ca", &ca.pem());
    let (tls, heard) = (ca.server("127.0.0.1", false), Arc::new(Mutex::new(String::new())));
    let record = heard.clone();
    tokio::spawn(async move {
        let mut stream: Box<dyn Stream> = Box::new(listener.accept().await.ok()?.0);
        if offers == Offers::Tls {
            stream = Box::new(tls.accept(stream).await.ok()?);
        }
        let (mut stream, mut is_data) = (BufReader::new(stream), false);
        stream.write_all(b"220 ready\r\n").await.ok()?;
        loop {
            let mut line = String::new();
            if stream.read_line(&mut line).await.ok()? == 0 {
                return Some(());
            }
            record.lock().push_str(&line);
            let answer = match line.split([' ', '\r']).next()? {
                _ if is_data && line != ".\r\n" => continue,
                _ if line.starts_with(quirk.0) => {
                    Some(quirk.1).filter(|answer| !answer.is_empty())?
                }
                "EHLO" if offers == Offers::StartTls => {
                    "250-mock\r\n250-STARTTLS\r\n250 AUTH PLAIN"
                }
                "EHLO" => "250-mock\r\n250 AUTH PLAIN",
                "STARTTLS" => "220 go on",
                "AUTH" => "235 welcome",
                "DATA" => "354 go on",
                _ => "250 ok",
            };
            is_data = answer.starts_with("354");
            stream.write_all(format!("{answer}\r\n").as_bytes()).await.ok()?;
            if line == "STARTTLS\r\n" {
                stream = BufReader::new(Box::new(tls.accept(stream.into_inner()).await.ok()?));
            }
        }
    });
    let (fate, _) = rig.send(PlannedWrite::Mail(mail)).await;
    (fate, heard.lock().clone())
}

const USUAL: (&str, &str) = ("NONE", "");

fn mail() -> Mail {
    let recipients = vec!["a@example.com".into(), "b@example.com".into()];
    Mail {
        sender: "Bot <bot@example.com>".into(),
        recipients,
        subject: "Grüße".into(),
        body: "Hi\n.\r.\r\nQUIT".into(),
        headers: MailHeaders::default(),
    }
}

#[tokio::test]
async fn a_login_is_sent_in_plaintext_only_when_the_operator_asked_for_that() {
    for (scheme, keys, offers, expected) in [
        ("smtps", "ca = 'ca'", Offers::Tls, "accepted"),
        ("smtp", "ca = 'ca'", Offers::StartTls, "accepted"),
        ("smtp", "plaintext = true", Offers::Nothing, "accepted"),
        ("smtp", "ca = 'ca'", Offers::Nothing, "not-sent target-unreachable"),
    ] {
        let (fate, heard) = send(scheme, keys, offers, USUAL, mail()).await;
        assert_eq!(words(&fate), expected, "{fate:?}");
        assert_eq!(
            heard.contains(&BASE64_STANDARD.encode(format!("\0bot\0{SECRET}"))),
            fate == Fate::Accepted
        );
    }
}

#[tokio::test]
async fn a_mail_carries_the_proposals_id_and_its_body_cannot_end_it() {
    let (_, heard) = send("smtp", "plaintext = true", Offers::Nothing, USUAL, mail()).await;
    assert!(heard.contains(&format!("\r\nMessage-ID: <{SPENT_FOR}-0@example.com>\r\n")), "{heard}");
    assert!(heard.contains(
        "MAIL FROM:<bot@example.com>\r\nRCPT TO:<a@example.com>\r\nRCPT TO:<b@example.com>\r\n"
    ));
    assert!(heard.ends_with("\r\n\r\nHi\r\n..=0D.\r\nQUIT\r\n.\r\nQUIT\r\n"), "{heard:?}");
}

#[tokio::test]
async fn a_mails_fate_is_unknown_only_once_its_data_has_ended() {
    for (quirk, expected) in [
        (("AUTH", "535 tok/en+1234567890 is wrong"), "not-sent credential-refused"),
        (("RCPT TO:<b", "550 no such user"), "refused target-refused"),
        (("DATA", ""), "not-sent reply-lost"),
        ((".", "451 try later"), "refused target-refused"),
        ((".", ""), "unknown reply-lost"),
        (("QUIT", ""), "accepted"),
    ] {
        let (fate, _) = send("smtp", "plaintext = true", Offers::Nothing, quirk, mail()).await;
        assert_eq!(words(&fate), expected, "{quirk:?}");
        assert!(!format!("{fate:?}").contains(SECRET));
    }
}

#[tokio::test]
async fn a_header_or_a_recipient_cannot_be_slipped_in() {
    let (with, none) = (|headers| Mail { headers, ..mail() }, MailHeaders::default);
    for mail in [
        Mail { subject: "Hi\r\nBcc: c@example.com".into(), ..mail() },
        Mail { sender: "bot@example.com\nBcc: c@example.com".into(), ..mail() },
        Mail { recipients: vec!["a@example.com, c@example.com".into()], ..mail() },
        Mail { recipients: vec!["a@example.com> NOTIFY=NEVER".into()], ..mail() },
        Mail { recipients: vec![], ..mail() },
        with(MailHeaders { cc: vec!["a@example.com, c@example.com".into()], ..none() }),
        with(MailHeaders {
            reply_to: vec!["a@example.com\r\nBcc: c@example.com".into()],
            ..none()
        }),
        with(MailHeaders { in_reply_to: Some("<a@b>\r\nBcc: c@example.com".into()), ..none() }),
        with(MailHeaders { references: vec!["<a@b> <c@d>".into()], ..none() }),
    ] {
        let (fate, heard) = send("smtp", "plaintext = true", Offers::Nothing, USUAL, mail).await;
        assert_eq!((words(&fate).as_str(), heard.as_str()), ("not-sent invalid-mail", ""));
    }
}
