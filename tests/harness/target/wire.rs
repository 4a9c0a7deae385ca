//! HTTP as a mock target speaks it: one request a connection.

use std::{collections::BTreeMap, io::Read, net::TcpStream};

use serde_json::{Value, json};
use url::form_urlencoded;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Request {
    pub method: String,
    /// As it was sent, without the query.
    pub path: String,
    /// As it was sent, without the `?`.
    pub query: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: String,
    /// The body as it was sent, even where it is not text.
    pub bytes: Vec<u8>,
}

impl Request {
    /// `None` where the sender left before the request was whole.
    pub(crate) fn read(stream: &mut TcpStream) -> Option<Self> {
        let (mut bytes, mut chunk) = (Vec::new(), [0; 16 * 1024]);
        loop {
            let count = stream.read(&mut chunk).ok().filter(|count| *count > 0)?;
            bytes.extend(&chunk[..count]);
            if let Some(request) = Self::parse(&bytes) {
                return Some(request);
            }
        }
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let mut headers = [httparse::EMPTY_HEADER; 100];
        let mut head = httparse::Request::new(&mut headers);
        let httparse::Status::Complete(start) = head.parse(bytes).unwrap() else { return None };
        let headers: BTreeMap<_, _> =
            head.headers.iter().map(|each| (each.name.to_lowercase(), text(each.value))).collect();
        let length: usize = headers.get("content-length").map_or(0, |n| n.parse().unwrap());
        let (path, query) = head.path?.split_once('?').unwrap_or((head.path?, ""));
        Some(Self {
            method: head.method?.into(),
            path: path.into(),
            query: query.into(),
            body: text(bytes.get(start..start + length)?),
            bytes: bytes[start..start + length].into(),
            headers,
        })
    }

    pub(crate) fn is_read(&self) -> bool {
        matches!(self.method.as_str(), "GET" | "HEAD")
    }

    /// `route` is like `GET /v1/refunds`, and may end in `*`.
    pub(crate) fn is(&self, route: &str) -> bool {
        let own = format!("{} {}", self.method, self.path);
        route.strip_suffix('*').map_or(own == route, |start| own.starts_with(start))
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(&name.to_lowercase()).map(String::as_str)
    }

    /// The bearer token or the `X-API-Key`.
    pub(crate) fn credential(&self) -> Option<&str> {
        self.header("x-api-key").or_else(|| self.header("authorization")?.strip_prefix("Bearer "))
    }

    /// A field of the query or of a form.
    pub(crate) fn field(&self, name: &str) -> Option<String> {
        let mut fields = [&self.query, &self.body]
            .into_iter()
            .flat_map(|text| form_urlencoded::parse(text.as_bytes()));
        fields.find(|(each, _)| each == name).map(|(_, value)| value.into())
    }

    /// Null where the body is not JSON.
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    pub(crate) fn last_segment(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl Response {
    pub(crate) fn new(status: u16, body: impl ToString) -> Self {
        Self { status, headers: Vec::new(), body: body.to_string() }
    }

    /// A 200.
    pub(crate) fn json(body: Value) -> Self {
        Self::new(200, body).header("content-type", "application/json")
    }

    pub(crate) fn error(status: u16, message: &str) -> Self {
        Self { status, ..Self::json(json!({ "error": { "message": message } })) }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let Self { status, headers, body } = self;
        let mut head = format!("HTTP/1.1 {status} Mock\r\nconnection: close\r\n");
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        format!("{head}content-length: {}\r\n\r\n{body}", body.len()).into()
    }
}
