//! Moves a room's covers through Home Assistant, and waits until they rest.

use std::ops::RangeInclusive;

use hass::{CoverFeature::SetPosition, Entity, Reach, value_name};
use writgate_sdk::prelude::*;

handler!();

fn targets(params: Params) -> Result<Vec<String>> {
    select(&params)
}

fn inspect(params: Params) -> Result<Facts> {
    let reach = Reach::read_reachable(&select(&params)?)?;
    // A group with positions passes the call on to those of its members that have positions too.
    let mut doors = reach.present().filter(|cover| cover.lacks(SetPosition));
    if doors.any(|door| reach.group_of(door).is_some_and(|group| !group.lacks(SetPosition))) {
        fail!(
            "no-such-position",
            "A group in the room {} would leave out its members that have no positions; an operator \
             must list its members in `rooms` in its place",
            params.room
        );
    }
    // A moving cover's position would differ at every read, and so always be drift.
    let resting_at = |cover: &Entity| cover.position().filter(|_| !cover.is_moving());
    let describe = |cover: &Entity| Cover {
        id: cover.id.clone(),
        state: cover.state.clone(),
        position: resting_at(cover),
    };
    let first = reach.named().next().and_then(resting_at);
    Ok(Facts {
        position: first.filter(|_| reach.present().all(|cover| resting_at(cover) == first)),
        two_way: hass::ids_where(reach.named(), |cover| cover.lacks(SetPosition)),
        covers: (reach.all().len() > 1).then(|| reach.all().iter().map(describe).collect()),
        assumed: hass::if_any(reach.assumed()),
    })
}

/// Puts each cover back where it was.
fn reversals(
    params: &Params,
    facts: &Facts,
    ids: &[String],
) -> Result<Vec<Reversal>, &'static str> {
    let (low, high) = near(params.position).into_inner();
    let back = |device: Option<&String>, position: Option<u8>| {
        let position =
            position.ok_or("Where a cover is now is not known, or a group's members differ")?;
        let asked = json!({ "room": params.room, "device": device, "position": position });
        Ok(Reversal::new(asked).while_fact("position", between(low, high)))
    };
    match &facts.covers {
        _ if facts.assumed.is_some() => Err("Home Assistant only assumes where these covers are"),
        Some(covers) if covers.iter().all(|cover| ids.contains(&cover.id)) => {
            covers.iter().map(|cover| back(Some(&cover.id), cover.position)).collect()
        }
        _ => Ok(vec![back(params.device.as_ref(), facts.position)?]),
    }
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let (ids, position) = (select(&params)?, params.position);
    let reversals = reversals(&params, &facts, &ids);
    let Facts { two_way, covers, assumed, .. } = facts;
    let names = format!("{} ({})", ids.join(", "), params.room);
    let (summary, to_the_end) = match position {
        0 => (format!("Close {names}"), Some("close_cover")),
        100 => (format!("Open {names}"), Some("open_cover")),
        _ => (format!("Move {names} to {position}% open"), None),
    };
    let mut members = covers.unwrap_or_default();
    members.retain(|cover| !ids.contains(&cover.id));
    let member_ids: Vec<_> = members.iter().map(|cover| cover.id.clone()).collect();
    let mut plan = hass::plan(summary, &ids, &member_ids, &assumed.unwrap_or_default());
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
    let members = members.iter().filter(|cover| cover.state != hass::MISSING);
    let (low, high) = near(position).into_inner();
    for id in ids.iter().chain(members.map(|cover| &cover.id)) {
        // Many covers report no motion, and their position only on arrival, so an unchanged position
        // does not show that nothing happened. The state has no fact of its name for that reason:
        // the host calls a write `failed` only where each expected value is known to be as it was.
        plan = plan
            .expect(value_name("position", id, &ids), between(low, high))
            .expect(value_name("state", id, &ids), one_of(["open", "closed"]));
    }
    Ok(hass::with_undo(plan, reversals))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let ids = select(&params)?;
    let reach = Reach::read(&ids)?;
    let is_blind =
        |cover: &Entity| cover.is_assumed() || params.position > 0 && cover.hides_position();
    // Passing the position is not arriving at it.
    if let Some(why) = reach.unrest() {
        return Ok(Observation::NotYet(why));
    }
    let obeyed =
        |cover: &Entity| cover.position().is_some_and(|at| near(params.position).contains(&at));
    let values = reach.present().flat_map(|cover| {
        let values = [("position", cover.position().into()), ("state", (&cover.state).into())];
        values.map(|(name, value)| (value_name(name, &cover.id, &ids), value))
    });
    Ok(reach.doubt(is_blind, obeyed).unwrap_or_else(|| observed(values)))
}

/// Motors stop near a position, not on it; but "closed" must not mean a gap.
fn near(position: u8) -> RangeInclusive<u8> {
    let tolerance = if matches!(position, 0 | 100) { 1 } else { 5 };
    position.saturating_sub(tolerance)..=(position + tolerance).min(100)
}

fn select(params: &Params) -> Result<Vec<String>> {
    hass::select("cover", &params.room, params.device.as_deref())
}
