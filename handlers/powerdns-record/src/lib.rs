//! Sets one record set through the HTTP API of the PowerDNS Authoritative Server.

use std::net::Ipv6Addr;

use dns::Kind;
use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!();

#[derive(Deserialize)]
struct Zone {
    rrsets: Vec<RecordSet>,
}

#[derive(Deserialize)]
struct RecordSet {
    name: String,
    r#type: String,
    ttl: u32,
    records: Vec<Record>,
}

#[derive(Deserialize)]
struct Record {
    content: String,
    #[serde(default)]
    disabled: bool,
}

fn inspect(params: Params) -> Result<Facts> {
    dns::check_zone(&params.name, &params.zone)?;
    let new_value = kind(&params).normalise(&params.value)?;
    if kind(&params) == Kind::Cname && params.name == params.zone {
        fail!("cname-at-apex", "The zone's own name cannot be a CNAME; use an A or AAAA record");
    }
    let (values, ttl) = read(&params)?;
    Ok(Facts { values, ttl, new_value })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let (kind, ttl) = (kind(&params), params.ttl);
    let change = json!({ "rrsets": [{
        "name": format!("{}.", params.name),
        "type": kind.as_str(),
        "ttl": ttl,
        "changetype": "REPLACE",
        "records": [{ "content": content(kind, &facts.new_value), "disabled": false }],
    }] });
    let lifetime = format!("{ttl} s");
    Ok(Plan::new(dns::summary(&params.name, kind, &facts.new_value, &lifetime, &facts.values))
        .target(&params.name)
        .write(to_zone(Request::patch, &params).json(change))
        .expect("values", equals(vec![facts.new_value]))
        .expect("ttl", equals(ttl)))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let (values, ttl) = read(&params)?;
    Ok(observed([("values", values.into()), ("ttl", ttl.into())]))
}

/// PowerDNS refuses an IPv6 address with a dot, which the normal form of a mapped IPv4 address has.
fn content(kind: Kind, value: &str) -> String {
    match value.parse::<Ipv6Addr>().map(|address| address.segments()) {
        Ok([0, 0, 0, 0, 0, 0xffff, high, low]) if kind == Kind::Aaaa => {
            format!("::ffff:{high:x}:{low:x}")
        }
        _ => kind.to_content(value),
    }
}

/// The values that are served now, and their TTL.
fn read(params: &Params) -> Result<(Vec<String>, Option<u32>)> {
    let (kind, name) = (kind(params), format!("{}.", params.name));
    let request =
        to_zone(Request::get, params).query("rrset_name", &name).query("rrset_type", kind.as_str());
    let Some(zone) = request.read()?.json_if_found::<Zone>()? else {
        fail!("zone-not-found", "PowerDNS has no zone {}", params.zone);
    };
    let (mut values, mut ttl) = (Vec::new(), None);
    // Older servers ignore the filter, and some add sets that hold only comments.
    let is_ours =
        |set: &&RecordSet| set.name.eq_ignore_ascii_case(&name) && set.r#type == kind.as_str();
    for set in zone.rrsets.iter().filter(is_ours) {
        for record in set.records.iter().filter(|record| !record.disabled) {
            values.push(kind.to_value(&record.content));
            ttl = Some(set.ttl);
        }
    }
    // Another order must not look like drift.
    values.sort();
    Ok((values, ttl))
}

fn to_zone(method: fn(&[&str]) -> Request, params: &Params) -> Request {
    method(&["api", "v1", "servers", "localhost", "zones", &format!("{}.", params.zone)])
}

fn kind(params: &Params) -> Kind {
    match params.type_ {
        RecordType::A => Kind::A,
        RecordType::Aaaa => Kind::Aaaa,
        RecordType::Cname => Kind::Cname,
        RecordType::Txt => Kind::Txt,
    }
}
