//! Reads OpenTelemetry's standard variables.
//!
//! Invariant: no error repeats an endpoint or a header, since either may hold a key.

use std::{collections::BTreeMap, path::Path, time::Duration};

use percent_encoding::percent_decode_str;
use reqwest::{
    Client,
    header::{HeaderMap, HeaderName, HeaderValue},
};
use url::Url;
use writgate_core::trace::Sampler;
use writgate_outbound::http;
use writgate_tls::Roots;

use crate::wire::Encoding;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) struct Settings {
    pub url: Url,
    /// It has the headers and the time-out.
    pub client: Client,
    pub encoding: Encoding,
    pub resource: BTreeMap<String, String>,
    pub sampler: Sampler,
}

struct Variable {
    name: String,
    value: String,
}

impl Variable {
    /// An empty one counts as not set.
    fn named(name: &str) -> Option<Self> {
        let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
        (!value.is_empty()).then(|| Self { name: name.into(), value })
    }

    /// The one for traces wins over the one for all signals.
    fn of_exporter(suffix: &str) -> Option<Self> {
        Self::named(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))
            .or_else(|| Self::named(&format!("OTEL_EXPORTER_OTLP_{suffix}")))
    }

    fn is(&self, word: &str) -> bool {
        self.value.eq_ignore_ascii_case(word)
    }

    fn must_be(&self, what: &str) -> String {
        format!("{} must be {what}", self.name)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into());
        let pair = |text: &str| {
            let (key, value) = text.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
            decode(key).zip(decode(value))
        };
        let pairs = self.value.split(',').filter(|text| !text.trim().is_empty()).map(pair);
        pairs.collect::<Option<_>>().ok_or_else(|| self.must_be("like `name=value,other=value`"))
    }
}

impl Settings {
    /// `None` where tracing is off.
    pub(crate) fn from_environment() -> Result<Option<Self>, String> {
        let exporter = Variable::named("OTEL_TRACES_EXPORTER");
        let is_disabled = Variable::named("OTEL_SDK_DISABLED").is_some_and(|it| it.is("true"));
        if is_disabled || exporter.as_ref().is_some_and(|it| it.is("none")) {
            return Ok(None);
        }
        let is_otlp = |name: &str| name.trim().eq_ignore_ascii_case("otlp");
        let url = match (exporter, Variable::of_exporter("ENDPOINT")) {
            (Some(it), _) if !it.value.split(',').any(is_otlp) => {
                return Err(it.must_be("`otlp` or `none`"));
            }
            (_, Some(endpoint)) => url(&endpoint)?,
            (Some(_), None) => return Err("set OTEL_EXPORTER_OTLP_ENDPOINT".into()),
            (None, None) => return Ok(None),
        };
        let (encoding, resource, sampler) = (encoding()?, resource()?, sampler()?);
        Ok(Some(Self { client: client(&url)?, url, encoding, resource, sampler }))
    }
}

fn url(endpoint: &Variable) -> Result<Url, String> {
    let url = Url::parse(&endpoint.value).ok().filter(http::is_http);
    let mut url = url.ok_or_else(|| endpoint.must_be("a URL like http://collector:4318"))?;
    if !endpoint.name.contains("_TRACES_") {
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
    }
    Ok(url)
}

fn encoding() -> Result<Encoding, String> {
    match Variable::of_exporter("PROTOCOL") {
        Some(it) if it.is("http/json") => Ok(Encoding::Json),
        Some(it) if !it.is("http/protobuf") => {
            Err(it.must_be("`http/protobuf` or `http/json`, with the collector's port for HTTP"))
        }
        _ => Ok(Encoding::Protobuf),
    }
}

fn client(url: &Url) -> Result<Client, String> {
    let ca = Variable::of_exporter("CERTIFICATE").map(|it| Roots::read(Path::new(&it.value)));
    let timeout = match Variable::of_exporter("TIMEOUT") {
        Some(it) => match it.value.parse::<u32>() {
            Ok(millis @ 1..) => Duration::from_millis(millis.into()),
            _ => return Err(it.must_be("a number of milliseconds, from 1")),
        },
        None => DEFAULT_TIMEOUT,
    };
    let client = http::client_for(url, ca.transpose()?)?.default_headers(headers()?);
    client.timeout(timeout).build().map_err(|error| error.to_string())
}

fn headers() -> Result<HeaderMap, String> {
    let Some(variable) = Variable::of_exporter("HEADERS") else { return Ok(HeaderMap::new()) };
    let header = |(name, value): (String, String)| {
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        Some((HeaderName::try_from(name).ok()?, value))
    };
    let headers: Option<_> = variable.pairs()?.into_iter().map(header).collect();
    headers.ok_or_else(|| variable.must_be("a list of valid HTTP headers"))
}

fn resource() -> Result<BTreeMap<String, String>, String> {
    let own = [("service.name", "writgate"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let mut resource = BTreeMap::from(own.map(|(key, value)| (key.into(), value.into())));
    if let Some(attributes) = Variable::named("OTEL_RESOURCE_ATTRIBUTES") {
        resource.extend(attributes.pairs()?);
    }
    resource
        .extend(Variable::named("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it.value)));
    Ok(resource)
}

fn sampler() -> Result<Sampler, String> {
    let Some(sampler) = Variable::named("OTEL_TRACES_SAMPLER") else {
        return Ok(Sampler { follows_parent: true, ratio: 1.0 });
    };
    let name = sampler.value.to_ascii_lowercase();
    let without_parent = name.strip_prefix("parentbased_");
    let ratio = match (without_parent.unwrap_or(&name), Variable::named("OTEL_TRACES_SAMPLER_ARG"))
    {
        ("always_on", _) | ("traceidratio", None) => 1.0,
        ("always_off", _) => 0.0,
        ("traceidratio", Some(ratio)) => (ratio.value.parse().ok())
            .filter(|ratio| (0.0..=1.0).contains(ratio))
            .ok_or_else(|| ratio.must_be("a number from 0 to 1"))?,
        _ => {
            return Err(sampler.must_be(
                "`always_on`, `always_off` or `traceidratio`, or one of them after `parentbased_`",
            ));
        }
    };
    Ok(Sampler { follows_parent: without_parent.is_some(), ratio })
}
