//! A mail address with an optional name before it.

use std::fmt;

/// `help@example.com`, `Büro Support <help@example.com>` or `"Acme, Inc." <help@example.com>`.
#[derive(Debug, PartialEq, Eq)]
pub struct Mailbox {
    pub name: Option<String>,
    /// Not checked here.
    pub address: String,
}

impl Mailbox {
    pub fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim()).filter(|text| !text.contains(char::is_control))?;
        let Some((name, address)) = text.strip_suffix('>').and_then(|text| text.rsplit_once('<'))
        else {
            return Some(Self { name: None, address: text.into() });
        };
        let name = name.trim();
        let name = match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
            Some(quoted) => unquote(quoted)?,
            // With these it could be a list of mailboxes, of which only the last would count.
            None if name.contains(['<', '>', '@', '"']) => return None,
            None => name.into(),
        };
        let name = Some(name.trim().to_owned()).filter(|name| !name.is_empty());
        Some(Self { name, address: address.trim().into() })
    }
}

fn unquote(quoted: &str) -> Option<String> {
    let (mut text, mut chars) = (String::new(), quoted.chars());
    while let Some(c) = chars.next() {
        text.push(match c {
            '\\' => chars.next()?,
            '"' => return None,
            c => c,
        });
    }
    Some(text)
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, address } = self;
        match name {
            None => f.write_str(address),
            Some(name) if name.contains(|c| r#"()<>[]:;@\,""#.contains(c)) => {
                write!(f, "\"{}\" <{address}>", name.replace('\\', r"\\").replace('"', "\\\""))
            }
            Some(name) => write!(f, "{name} <{address}>"),
        }
    }
}
