//! The routes that a handler may read and write, and the check of a request against them.
//!
//! Invariant (P2): a route is matched against the encoded bytes that are then sent.

mod document;
mod encoding;
mod headers;
mod overrides;
mod path_pattern;
mod tool;

use std::{collections::BTreeMap, str::FromStr};

use writgate_core::{
    code::Code,
    plan::{DocumentRead, HttpRead, HttpReply, HttpRequest, Method, PlannedWrite, ToolCall},
    text::{excerpt, suggest},
    value::Failure,
};

pub(crate) use self::document::WrittenDocument;
use self::path_pattern::Fitted;
pub use self::{
    document::Document, headers::check as check_headers, path_pattern::PathPattern, tool::Tool,
};
use crate::graphql;

const METHODS: [Method; 6] =
    [Method::Get, Method::Head, Method::Post, Method::Put, Method::Patch, Method::Delete];
const MAX_STATEMENT_NAME_LENGTH: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Routes {
    pub read: Vec<Route>,
    pub write: Vec<Route>,
    /// Paths of the target's other operations, which no value may spell.
    pub except: Vec<PathPattern>,
    pub documents: BTreeMap<String, Document>,
}

/// A read that the routes allow.
#[derive(Debug)]
pub struct AllowedRead {
    /// The encoded `/path?query` to append to the connection's URL.
    pub target: String,
    pub request: HttpRequest,
    is_graphql: bool,
}

impl AllowedRead {
    /// What the handler is told of the target's reply.
    pub fn answer(&self, reply: HttpReply) -> Result<HttpReply, Failure> {
        // These are what GraphQL over GET has, with a query's text or with a stored one's hash.
        let mut names = self.request.query.iter().map(|(name, _)| name.as_str());
        let may_be_graphql = self.request.method == Method::Post
            || names.any(|name| ["query", "extensions", "documentId"].contains(&name));
        if may_be_graphql { graphql::read(reply, self.is_graphql) } else { Ok(reply) }
    }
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
    Tool(Tool),
}

impl Routes {
    pub fn allow_read(&self, read: HttpRead) -> Result<AllowedRead, Failure> {
        match read {
            HttpRead::Request(request) => {
                Ok(AllowedRead { target: self.http_read(&request)?, request, is_graphql: false })
            }
            HttpRead::Document(read) => self.document_read(read),
        }
    }

    fn document_read(&self, read: DocumentRead) -> Result<AllowedRead, Failure> {
        let DocumentRead { name, path, variables } = read;
        let refuse = |why: &str| {
            let message = format!("the document `{}` {why}", excerpt(&name, 64));
            Failure::new(Code::DocumentNotAllowed, message)
        };
        let document = self.documents.get(&name).ok_or_else(|| {
            let known: Vec<_> = self.documents.keys().map(String::as_str).collect();
            refuse(&format!("is not in the handler's manifest; {}", suggest(&name, &known)))
        })?;
        let request = document.request(path, &variables).map_err(|why| refuse(&why))?;
        let route = Route::Http(Method::Post, document.path.clone());
        let target = self.http(&request, &[route], "document")?;
        let is_graphql = document.is_graphql();
        if graphql::is_mutation(&request) {
            return Err(refuse("would be a GraphQL mutation with these variables"));
        }
        // Only in GraphQL does the body say that a POST to the path of a write is a read.
        if !is_graphql && matches!(fit(&self.write, "POST", &request.path), Ok(Some(_))) {
            return Err(refuse("would go to a path that is one of the handler's write routes"));
        }
        Ok(AllowedRead { target, request, is_graphql })
    }

    /// Checks a read, and returns the encoded `/path?query` to append to the connection's URL.
    pub fn http_read(&self, request: &HttpRequest) -> Result<String, Failure> {
        if !only_reads(request.method) {
            let method = request.method.as_str();
            return Err(not_allowed(format!("a read is a GET or a HEAD, not a {method}")));
        }
        if request.body.is_some() {
            return Err(not_allowed("a read cannot have a body".into()));
        }
        if graphql::is_mutation(request) {
            return Err(not_allowed("a read cannot hold a GraphQL mutation".into()));
        }
        self.http(request, &self.read, "read")
    }

    /// Checks a write, and returns the encoded `/path?query` to append to the connection's URL.
    pub fn http_write(&self, request: &HttpRequest) -> Result<String, Failure> {
        if only_reads(request.method) {
            return Err(not_allowed(format!("a {} is not a write", request.method.as_str())));
        }
        if let Some(body) = &request.body {
            let checked = body.check(request.header("content-type"));
            checked.map_err(|why| Failure::new(Code::InvalidPlan, why))?;
        }
        self.http(request, &self.write, "write")
    }

    pub fn sql_read(&self, statement: &str) -> Result<(), Failure> {
        require(&Route::Sql(statement.into()), &self.read, "read")
    }

    pub fn tool_read(&self, call: &ToolCall) -> Result<(), Failure> {
        require_tool(call, &self.read, "read")
    }

    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.write.iter().chain(&self.read).filter_map(Route::tool)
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
            PlannedWrite::Tool(call) => require_tool(call, &self.write, "write"),
        }
    }

    fn http(&self, request: &HttpRequest, routes: &[Route], list: &str) -> Result<String, Failure> {
        let (method, items) = (request.method.as_str(), &request.path);
        // An empty last segment spells a trailing slash. Where a value could stand in its place, it
        // may be an empty value instead, which must not reach the route with the slash.
        let may_be_empty_value = items.split_last().is_some_and(|(last, others)| {
            last.is_empty()
                && matches!(fit(routes, method, &[others, &["*".into()]].concat()), Ok(Some(_)))
        });
        let Some(fitted) = fit(routes, method, items)?.filter(|_| !may_be_empty_value) else {
            return Err(no_route(request, routes, list));
        };
        let path = fitted.path();
        if let Some(other) = self.other_operation(&fitted) {
            return Err(not_allowed(format!(
                "a value in `{}` would make the target read it as `{other}`, which is another operation",
                excerpt(&path, 200)
            )));
        }
        headers::check(&request.headers)?;
        let has_route = |method: &str| matches!(fit(routes, method, items), Ok(Some(other)) if other.path() == path);
        let mut overrides = overrides::of(request);
        // Each method once, since a body can name the same one many thousand times.
        overrides.sort_by_cached_key(|each| each.method.to_ascii_uppercase());
        overrides.dedup_by(|a, b| a.method.eq_ignore_ascii_case(&b.method));
        if let Some(found) = overrides.iter().find(|each| !has_route(&each.method)) {
            return Err(not_allowed(format!(
                "the parameter `{}` would override the method with one that this path has no {list} \
                 route for; leave it out, or declare that route",
                excerpt(&found.name, 60)
            )));
        }
        encoding::with_query(path, &request.query)
    }

    /// A target cannot tell where a value with slashes ends, so `x/protection` can be a branch's
    /// protection. The manifest's other paths say which words the target knows there.
    fn other_operation(&self, path: &Fitted) -> Option<&PathPattern> {
        let routes = self.read.iter().chain(&self.write).filter_map(Route::path);
        let mut known = routes.chain(self.documents.values().map(|document| &document.path));
        let excepted = self.except.iter().find(|other| other.is_spelt_by(path, |_| true));
        excepted.or_else(|| known.find(|other| other.is_spelt_by(path, |value| value.len() > 1)))
    }
}

fn only_reads(method: Method) -> bool {
    matches!(method, Method::Get | Method::Head)
}

/// The path as the first route that covers it has it sent. `Err` where only a value is at fault.
fn fit(routes: &[Route], method: &str, items: &[String]) -> Result<Option<Fitted>, Failure> {
    let mut none = Ok(None);
    for route in routes {
        if let Route::Http(own, pattern) = route
            && own.as_str().eq_ignore_ascii_case(method)
        {
            match pattern.fit(items) {
                Ok(None) => {}
                Ok(fitted) => return Ok(fitted),
                Err(bad_value) => none = Err(bad_value),
            }
        }
    }
    none
}

fn no_route(request: &HttpRequest, routes: &[Route], list: &str) -> Failure {
    // Where some route takes slashes, a slash is not what is wrong.
    let path = match routes.iter().filter_map(Route::path).any(PathPattern::takes_slashes) {
        true => encoding::path(request.path.iter().flat_map(|item| item.split('/'))),
        false => encoding::path(request.path.iter().map(String::as_str)),
    };
    let path = match path {
        Ok(path) => path,
        Err(bad_value) => return bad_value,
    };
    let mut failure = outside(&format!("{} {path}", request.method.as_str()), routes, list);
    if let Some(verb) = path.split('/').find_map(path_pattern::custom_method) {
        let verb = excerpt(&verb, 60);
        failure.message += &format!(
            ". A target may read `:{verb}` as another operation, so only `*:{verb}` or `*:*` covers it"
        );
    }
    failure
}

fn require(route: &Route, routes: &[Route], list: &str) -> Result<(), Failure> {
    if routes.contains(route) { Ok(()) } else { Err(outside(&route.to_string(), routes, list)) }
}

fn require_tool(call: &ToolCall, routes: &[Route], list: &str) -> Result<(), Failure> {
    let is_named = routes.iter().filter_map(Route::tool).any(|tool| tool.name == call.name);
    if is_named { Ok(()) } else { Err(outside(&format!("TOOL {}", call.name), routes, list)) }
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
    fn path(&self) -> Option<&PathPattern> {
        match self {
            Self::Http(_, path) => Some(path),
            Self::Sql(_) | Self::Mail | Self::Tool(_) => None,
        }
    }

    pub fn tool(&self) -> Option<&Tool> {
        match self {
            Self::Tool(tool) => Some(tool),
            Self::Http(..) | Self::Sql(_) | Self::Mail => None,
        }
    }

    pub(crate) fn can_read(&self) -> bool {
        match self {
            Self::Http(method, _) => only_reads(*method),
            Self::Sql(_) | Self::Tool(_) => true,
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
        const USAGE: &str = "write a method and a path, like `GET /v1/refunds/*`, or `SQL name`, `MAIL` or `TOOL name digest`";
        let mut words = text.split_whitespace();
        let verb = words.next().unwrap_or_default().to_ascii_uppercase();
        let method = METHODS.into_iter().find(|method| method.as_str() == verb);
        let route = match (verb.as_str(), method, words.next(), words.next()) {
            ("MAIL", _, None, _) => Ok(Self::Mail),
            ("TOOL", _, name, schema) if words.next().is_none() => {
                Tool::parse(name, schema).map(Self::Tool)
            }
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
