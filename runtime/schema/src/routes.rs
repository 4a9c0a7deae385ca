//! The routes that a handler may read and write, and the check of a request against them.
//!
//! Invariant (P2): a route is matched against the encoded bytes that are then sent.

mod encoding;
mod headers;
mod overrides;
mod path_pattern;

use std::str::FromStr;

use writgate_core::{
    code::Code,
    plan::{HttpRequest, Method, PlannedWrite},
    text::excerpt,
    value::Failure,
};

pub use self::path_pattern::PathPattern;

const METHODS: [Method; 6] =
    [Method::Get, Method::Head, Method::Post, Method::Put, Method::Patch, Method::Delete];
const MAX_STATEMENT_NAME_LENGTH: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    pub read: Vec<Route>,
    pub write: Vec<Route>,
}

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Route {
    #[display("{} {_1}", _0.as_str())]
    Http(Method, PathPattern),
    /// A statement that the operator names in the connection.
    #[display("SQL {_0}")]
    Sql(String),
    #[display("MAIL")]
    Mail,
}

impl Routes {
    /// Checks a read, and returns the encoded `/path?query` to append to the connection's URL.
    pub fn http_read(&self, request: &HttpRequest) -> Result<String, Failure> {
        if !only_reads(request.method) {
            let method = request.method.as_str();
            return Err(not_allowed(format!("a read is a GET or a HEAD, not a {method}")));
        }
        if request.body.is_some() {
            return Err(not_allowed("a read cannot have a body".into()));
        }
        http(request, &self.read, "read")
    }

    /// Checks a write, and returns the encoded `/path?query` to append to the connection's URL.
    pub fn http_write(&self, request: &HttpRequest) -> Result<String, Failure> {
        if only_reads(request.method) {
            return Err(not_allowed(format!("a {} is not a write", request.method.as_str())));
        }
        http(request, &self.write, "write")
    }

    pub fn sql_read(&self, statement: &str) -> Result<(), Failure> {
        require(&Route::Sql(statement.into()), &self.read, "read")
    }

    pub fn check_write(&self, write: &PlannedWrite) -> Result<(), Failure> {
        match write {
            PlannedWrite::Http(request) => self.http_write(request).map(drop),
            PlannedWrite::Sql(statements) if statements.is_empty() => {
                Err(not_allowed("a SQL write needs at least one statement".into()))
            }
            PlannedWrite::Sql(statements) => statements
                .iter()
                .try_for_each(|each| require(&Route::Sql(each.name.clone()), &self.write, "write")),
            PlannedWrite::Mail(_) => require(&Route::Mail, &self.write, "write"),
        }
    }
}

fn only_reads(method: Method) -> bool {
    matches!(method, Method::Get | Method::Head)
}

fn http(request: &HttpRequest, routes: &[Route], list: &str) -> Result<String, Failure> {
    let path = encoding::path(&request.path)?;
    let allows = |method: &str, path: &str| {
        routes.iter().any(|route| {
            matches!(route, Route::Http(own, pattern) if own.as_str().eq_ignore_ascii_case(method) && pattern.matches(path))
        })
    };
    let method = request.method.as_str();
    // An empty last segment spells a trailing slash. Where a value could stand in its place, it may
    // be an empty value instead, which must not reach the route with the slash.
    let may_be_empty_value =
        request.path.last().is_some_and(String::is_empty) && allows(method, &format!("{path}*"));
    if !allows(method, &path) || may_be_empty_value {
        let mut failure = outside(&format!("{method} {path}"), routes, list);
        if let Some(verb) = path.split('/').find_map(path_pattern::custom_method) {
            let verb = excerpt(&verb, 60);
            failure.message += &format!(
                ". A target may read `:{verb}` as another operation, so only `*:{verb}` or `*:*` covers it"
            );
        }
        return Err(failure);
    }
    headers::check(&request.headers)?;
    if let Some(found) = overrides::of(request).iter().find(|each| !allows(&each.method, &path)) {
        return Err(not_allowed(format!(
            "the parameter `{}` would override the method with one that this path has no {list} \
             route for; leave it out, or declare that route",
            excerpt(&found.name, 60)
        )));
    }
    encoding::with_query(path, &request.query)
}

fn require(route: &Route, routes: &[Route], list: &str) -> Result<(), Failure> {
    if routes.contains(route) { Ok(()) } else { Err(outside(&route.to_string(), routes, list)) }
}

fn outside(request: &str, routes: &[Route], list: &str) -> Failure {
    let routes: Vec<_> = routes.iter().map(Route::to_string).collect();
    let routes = if routes.is_empty() { "none".into() } else { excerpt(&routes.join(", "), 400) };
    let request = excerpt(request, 200);
    not_allowed(format!(
        "`{request}` is outside the {list} routes of the handler's manifest: {routes}"
    ))
}

fn not_allowed(message: String) -> Failure {
    Failure::new(Code::RouteNotAllowed, message)
}

impl Route {
    pub(crate) fn can_read(&self) -> bool {
        match self {
            Self::Http(method, _) => only_reads(*method),
            Self::Sql(_) => true,
            Self::Mail => false,
        }
    }

    pub(crate) fn can_write(&self) -> bool {
        !matches!(self, Self::Http(method, _) if only_reads(*method))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` is not a route: {reason}", excerpt(.route, 200))]
pub struct BadRoute {
    route: String,
    reason: &'static str,
}

impl FromStr for Route {
    type Err = BadRoute;

    fn from_str(text: &str) -> Result<Self, BadRoute> {
        const USAGE: &str =
            "write a method and a path, like `GET /v1/refunds/*`, or `SQL name`, or `MAIL`";
        let mut words = text.split_whitespace();
        let verb = words.next().unwrap_or_default().to_ascii_uppercase();
        let method = METHODS.into_iter().find(|method| method.as_str() == verb);
        let route = match (verb.as_str(), method, words.next(), words.next()) {
            ("MAIL", _, None, _) => Ok(Self::Mail),
            ("SQL", _, Some(name), None) if is_statement_name(name) => Ok(Self::Sql(name.into())),
            ("SQL", ..) => Err("`SQL` takes the name of one of the connection's statements"),
            (_, Some(method), Some(path), None) => {
                PathPattern::parse(path).map(|path| Self::Http(method, path))
            }
            _ => Err(USAGE),
        };
        route.map_err(|reason| BadRoute { route: text.into(), reason })
    }
}

fn is_statement_name(name: &str) -> bool {
    name.len() <= MAX_STATEMENT_NAME_LENGTH
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

writgate_core::serde_as_text!(Route);

#[cfg(test)]
mod tests;
