//! Moves a room's covers through Home Assistant, and waits until they rest.

use hass::{CoverFeature, Entity};
use writgate_sdk::prelude::*;

handler!();

fn inspect(params: Params) -> Result<Facts> {
    let covers = hass::read_reachable(&select(&params)?)?;
    // A moving cover's position would differ at every read, and so always be drift.
    let resting_at = |cover: &Entity| cover.position().filter(|_| !cover.is_moving());
    let first = covers.first().and_then(resting_at);
    Ok(Facts {
        position: first.filter(|_| covers.iter().all(|cover| resting_at(cover) == first)),
        two_way: hass::ids_where(&covers, |cover| cover.lacks(CoverFeature::SetPosition)),
    })
}

fn plan(params: Params, Facts { two_way, .. }: Facts) -> Result<Plan> {
    let (ids, position) = (select(&params)?, params.position);
    let covers = format!("{} ({})", ids.join(", "), params.room);
    // Motors stop near a position, not on it; but "closed" must not mean a gap.
    let (summary, tolerance, to_the_end) = match position {
        0 => (format!("Close {covers}"), 1, Some("close_cover")),
        100 => (format!("Open {covers}"), 1, Some("open_cover")),
        _ => (format!("Move {covers} to {position}% open"), 5, None),
    };
    let mut plan = hass::plan(summary, &ids);
    let stepless: Vec<_> = ids.iter().filter(|id| !two_way.contains(id)).cloned().collect();
    if !stepless.is_empty() {
        let data = json!({ "position": position });
        plan = plan.write(hass::call("cover", "set_cover_position", &stepless, data));
    }
    if !two_way.is_empty() {
        let Some(service) = to_the_end else {
            let names = two_way.join(", ");
            fail!("no-such-position", "{names} can only close (position 0) or open (100)");
        };
        plan = plan.write(hass::call("cover", service, &two_way, json!({})));
    }
    for id in &ids {
        let near = between(position.saturating_sub(tolerance), (position + tolerance).min(100));
        plan = plan.expect(hass::value_name("position", id, &ids), near);
    }
    Ok(plan)
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let ids = select(&params)?;
    let covers = hass::read_all(&ids)?;
    // Passing the position is not arriving at it.
    if let Some(Entity { id, state, .. }) = covers.iter().find(|cover| cover.is_moving()) {
        return Ok(Observation::NotYet(format!("{id} is still {state}")));
    }
    let positions = covers
        .iter()
        .map(|cover| (hass::value_name("position", &cover.id, &ids), cover.position().into()));
    Ok(hass::out_of_touch(&covers).unwrap_or_else(|| observed(positions)))
}

fn select(params: &Params) -> Result<Vec<String>> {
    hass::select("cover", &params.room, params.device.as_deref())
}
