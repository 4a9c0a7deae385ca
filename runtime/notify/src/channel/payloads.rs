//! A message in the JSON of each service.

use serde_json::{Value, json};

use crate::message::{Message, Topic};

/// ntfy makes a file of a message above 4,096 bytes. This leaves room for the last line.
const NTFY_BYTES: usize = 3400;
const WEBHOOK_VERSION: u32 = 1;

/// Other people's words stand only in `plain_text`, in which Slack reads no markup.
pub(crate) fn slack(message: &Message) -> Value {
    let escaped = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let plain = |text: &str| json!({ "type": "section", "text": { "type": "plain_text", "text": escaped(text), "emoji": false } });
    let link = |url: &str, label: &str| {
        let text = format!("<{}|{label}>", escaped(url));
        json!({ "type": "context", "elements": [{ "type": "mrkdwn", "text": text, "verbatim": true }] })
    };
    let mut blocks = Vec::new();
    if message.only().is_none() {
        blocks.push(plain(&message.title));
    }
    for notice in &message.notices {
        blocks.push(plain(&format!("{}\n{}", notice.title, notice.lines.join("\n"))));
        blocks.push(link(&notice.url, "Open in Writgate"));
    }
    match message.total() - message.notices.len() {
        0 => {}
        more => blocks.push(link(&message.url, &format!("{more} more in Writgate"))),
    }
    // `text` is what a phone's notification shows.
    json!({ "text": escaped(&message.title), "blocks": blocks, "unfurl_links": false, "unfurl_media": false })
}

/// As JSON, so that no text goes into a header.
pub(crate) fn ntfy(message: &Message, topic: &str) -> Value {
    let is_urgent = [Topic::Tampered, Topic::Paused, Topic::Overdue]
        .iter()
        .any(|topic| message.counts.contains_key(topic));
    json!({
        "topic": topic,
        "title": message.title,
        "message": message.text(NTFY_BYTES),
        "click": message.url,
        "priority": if is_urgent { 4 } else { 3 },
    })
}

pub(crate) fn webhook(message: &Message) -> Value {
    let Message { at, title, url, counts, notices, .. } = message;
    let only_topic = counts.keys().next().filter(|_| message.total() == 1);
    json!({
        "version": WEBHOOK_VERSION,
        "type": only_topic.map_or(json!("digest"), |topic| json!(topic)),
        "timestamp": at,
        "data": { "title": title, "url": url, "counts": counts, "notices": notices },
    })
}
