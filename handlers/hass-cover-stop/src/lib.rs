//! Stops a room's covers through Home Assistant. It is a halt, so no failed read holds it back.

use hass::{CoverFeature, ids_where};
use writgate_sdk::prelude::*;

handler!();

fn inspect(params: Params) -> Result<Facts> {
    let ids = select(&params)?;
    // Home Assistant refuses a whole call if one of its covers cannot stop. With a single cover
    // there is no other to save, and so no reason to wait for a read.
    let covers: Vec<_> = match ids.len() {
        1 => Vec::new(),
        _ => ids.iter().map_while(|id| hass::read(id).ok()).collect(),
    };
    Ok(Facts { cannot_stop: ids_where(&covers, |cover| cover.lacks(CoverFeature::Stop)) })
}

fn plan(params: Params, Facts { cannot_stop }: Facts) -> Result<Plan> {
    let all = select(&params)?;
    let ids: Vec<_> = all.iter().filter(|id| !cannot_stop.contains(id)).cloned().collect();
    let stop = format!("Stop {} ({})", ids.join(", "), params.room);
    let summary = match (ids.is_empty(), cannot_stop.join(", ")) {
        (true, names) => fail!("cannot-stop", "{names} cannot be stopped"),
        (false, names) if names.is_empty() => stop,
        (false, names) => format!("{stop}, but not {names}, which cannot be stopped"),
    };
    // All are targets, so that the halt also supersedes their moves that have not left yet.
    Ok(hass::plan(summary, &all)
        .write(hass::call("cover", "stop_cover", &ids, json!({})))
        .expect("stopped", equals(ids)))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let ids = select(&params)?;
    let mut covers = hass::read_all(&ids)?;
    covers.retain(|cover| !cover.lacks(CoverFeature::Stop));
    let stopped = ids_where(&covers, |cover| matches!(cover.state.as_str(), "open" | "closed"));
    let positions = covers
        .iter()
        .map(|cover| (hass::value_name("position", &cover.id, &ids), cover.position().into()));
    let values = positions.chain([("stopped".to_owned(), stopped.into())]);
    Ok(hass::out_of_touch(&covers).unwrap_or_else(|| observed(values)))
}

fn select(params: &Params) -> Result<Vec<String>> {
    hass::select("cover", &params.room, params.device.as_deref())
}
