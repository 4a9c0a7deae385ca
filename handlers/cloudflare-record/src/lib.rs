//! Sets the records of one name and type through Cloudflare's API, which keeps each value apart.

use dns::Kind;
use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!();

const MAX_RECORDS: u32 = 100;

#[derive(Deserialize)]
struct Page<T> {
    result: Vec<T>,
    result_info: Option<PageInfo>,
}

#[derive(Deserialize)]
struct PageInfo {
    total_count: u32,
}

#[derive(Deserialize)]
struct Zone {
    id: String,
    status: String,
}

#[derive(Deserialize)]
struct Record {
    id: String,
    name: String,
    r#type: String,
    content: String,
    ttl: u32,
    #[serde(default)]
    proxied: bool,
}

fn inspect(params: Params) -> Result<Facts> {
    dns::check_zone(&params.name, &params.zone)?;
    let kind = kind(&params);
    let new_value = kind.normalise(&params.value)?;
    let zone_id = find_zone(&params.zone)?;

    let Page::<Record> { result: mut records, result_info } =
        Request::get(&["client", "v4", "zones", &zone_id, "dns_records"])
            .query("name.exact", &params.name)
            .query("type", kind.as_str())
            .query("per_page", MAX_RECORDS)
            .read()?
            .json()?;
    if result_info.is_some_and(|info| info.total_count > MAX_RECORDS) {
        fail!("too-many-records", "{} has more than {MAX_RECORDS} such records", params.name);
    }
    records.retain(|it| it.name.eq_ignore_ascii_case(&params.name) && it.r#type == kind.as_str());
    // The first is the one that is kept, so a proxied name stays proxied and its origin hidden.
    records.sort_by(|a, b| (!a.proxied, &a.id).cmp(&(!b.proxied, &b.id)));
    Ok(Facts {
        values: records.iter().map(|record| kind.to_value(&record.content)).collect(),
        ttl: records.first().map(|record| record.ttl),
        proxied: records.first().is_some_and(|record| record.proxied),
        record_ids: records.into_iter().map(|record| record.id).collect(),
        new_value,
        zone_id,
    })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let (kind, value) = (kind(&params), &facts.new_value);
    // A proxied record's TTL is always 1, "automatic".
    let (ttl, lifetime) = match facts.proxied {
        true => (1, "automatic, since it is proxied".to_owned()),
        false => (params.ttl, format!("{} s", params.ttl)),
    };
    let content = if kind == Kind::Txt { kind.to_content(value) } else { value.clone() };
    let mut record =
        json!({ "name": params.name, "type": kind.as_str(), "content": content, "ttl": ttl });
    let records = ["client", "v4", "zones", &facts.zone_id, "dns_records"];
    let under = |segment| [&records[..], &[segment]].concat();
    let write = match facts.record_ids.as_slice() {
        [] => Request::post(&records).json(record),
        [only] => Request::patch(&under(only)).json(record),
        // One transaction, in which the deletes come first.
        [kept, others @ ..] => {
            record["id"] = json!(kept);
            let deletes: Vec<_> = others.iter().map(|id| json!({ "id": id })).collect();
            Request::post(&under("batch")).json(json!({ "deletes": deletes, "patches": [record] }))
        }
    };
    Ok(Plan::new(dns::summary(&params.name, kind, value, &lifetime, &facts.values))
        .target(&params.name)
        .write(write)
        .expect("values", equals(vec![facts.new_value]))
        .expect("ttl", equals(ttl)))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let Facts { values, ttl, proxied, .. } = inspect(params)?;
    Ok(observed([("values", values.into()), ("ttl", ttl.into()), ("proxied", proxied.into())]))
}

fn find_zone(name: &str) -> Result<String> {
    let request = Request::get(&["client", "v4", "zones"]).query("name", name);
    let mut zones = request.read()?.json::<Page<Zone>>()?.result;
    // While a zone moves between accounts, a token can see it twice.
    if zones.iter().any(|zone| zone.status == "active") {
        zones.retain(|zone| zone.status == "active");
    }
    match zones.as_slice() {
        [zone] => Ok(zone.id.clone()),
        [] => fail!("zone-not-found", "Cloudflare shows this token no zone {name}"),
        _ => fail!("zone-ambiguous", "The token sees several zones {name}; limit it to one"),
    }
}

fn kind(params: &Params) -> Kind {
    match params.type_ {
        RecordType::A => Kind::A,
        RecordType::Aaaa => Kind::Aaaa,
        RecordType::Cname => Kind::Cname,
        RecordType::Txt => Kind::Txt,
    }
}
