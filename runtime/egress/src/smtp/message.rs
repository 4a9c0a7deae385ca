//! Writes a planned mail as a message.
//!
//! Invariant (P2): no value can add a header or a recipient, or read otherwise than it was planned.

use std::fmt::Display;

use lettre::{
    Address, Message,
    message::{
        Body, Mailbox,
        header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue, MIME_VERSION_1_0},
    },
};
use writgate_core::{
    code::Code,
    plan::{Mail, MailHeaders},
    text::excerpt,
    value::Failure,
};
use writgate_schema::mail::{encode_subject, is_message_id};

pub(super) fn compose(mail: &Mail, id: &str) -> Result<Message, Failure> {
    let Mail { sender, recipients, subject, body, headers } = mail;
    let MailHeaders { cc, reply_to, in_reply_to, references } = headers;
    let mut lines = [sender, subject].into_iter().chain(recipients).chain(headers.values());
    if lines.any(|text| text.contains(char::is_control)) {
        return Err(invalid(
            "its subject or an address has a line break or another control character",
        ));
    }
    if let Some(id) = headers.message_ids().find(|id| !is_message_id(id)) {
        return Err(invalid(format!("`{}` is not one message id", excerpt(id, 100))));
    }

    let sender = writgate_schema::Mailbox::parse(sender).ok_or_else(|| not_an_address(sender))?;
    let sender = Mailbox { name: sender.name, ..mailbox(&sender.address)? };
    let mut builder = Message::builder()
        .message_id(Some(format!("<{id}@{}>", sender.email.domain())))
        .from(sender)
        .raw_header(folded("Subject", encode_subject(subject)))
        .header(MIME_VERSION_1_0)
        .header(ContentType::TEXT_PLAIN);
    for address in recipients {
        builder = builder.to(mailbox(address)?);
    }
    for address in cc {
        builder = builder.cc(mailbox(address)?);
    }
    for address in reply_to {
        builder = builder.reply_to(mailbox(address)?);
    }
    if let Some(id) = in_reply_to {
        builder = builder.raw_header(folded("In-Reply-To", id.clone()));
    }
    if !references.is_empty() {
        builder = builder.raw_header(folded("References", references.join("\r\n ")));
    }
    // Quoted-printable leaves no bare CR, which some servers would take for the end of a line.
    let body = Body::new_with_encoding(body.clone(), ContentTransferEncoding::QuotedPrintable);
    builder.body(body.map_err(|_| invalid("its body cannot be encoded"))?).map_err(invalid)
}

/// `value` is printable ASCII, in lines of which each but the first starts with a space.
fn folded(name: &'static str, value: String) -> HeaderValue {
    HeaderValue::dangerous_new_pre_encoded(
        HeaderName::new_from_ascii_str(name),
        value.clone(),
        value,
    )
}

fn mailbox(address: &str) -> Result<Mailbox, Failure> {
    address.parse::<Address>().map(Mailbox::from).map_err(|_| not_an_address(address))
}

fn not_an_address(text: &str) -> Failure {
    invalid(format!("`{}` is not one mail address", excerpt(text, 100)))
}

fn invalid(why: impl Display) -> Failure {
    Failure::new(Code::InvalidMail, format!("the mail cannot be sent: {why}"))
}
