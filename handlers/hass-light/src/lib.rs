//! Switches or dims a room's lights through Home Assistant.

mod undo;

use std::ops::RangeInclusive;

use hass::{Entity, Reach, ids_where, value_name};
use writgate_sdk::prelude::*;

handler!();

/// In percentage points. Lamps have steps of their own: 254, 100 or fewer.
const TOLERANCE: u8 = 1;

fn targets(params: Params) -> Result<Vec<String>> {
    select(&params)
}

fn inspect(params: Params) -> Result<Facts> {
    let reach = Reach::read_reachable(&select(&params)?)?;
    // Where the plan leaves the brightness alone, a lamp that adapts by itself is no drift.
    let brightness = |light: &Entity| params.brightness.and(light.brightness());
    let describe = |light: &Entity| Light {
        id: light.id.clone(),
        state: light.state.clone(),
        dimmable: light.is_dimmable(),
        brightness: brightness(light),
    };
    let named: Vec<_> = reach.named().collect();
    Ok(Facts {
        on: ids_where(reach.named(), |light| light.state == "on"),
        off: ids_where(reach.named(), |light| light.state == "off"),
        dimmable: ids_where(reach.named(), Entity::is_dimmable),
        brightness: if let [only] = named[..] { brightness(only) } else { None },
        lights: (reach.all().len() > 1).then(|| reach.all().iter().map(describe).collect()),
        assumed: hass::if_any(reach.assumed()),
    })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let ids = select(&params)?;
    let (names, state) = (ids.join(", "), goal(&params));
    let (data, level) = match params.brightness {
        None => (json!({}), String::new()),
        Some(_) if !params.on => {
            fail!("invalid-brightness", "Leave `brightness` out when switching off")
        }
        Some(_) if facts.dimmable.is_empty() => {
            fail!("not-dimmable", "{names} cannot be dimmed; leave `brightness` out")
        }
        Some(percent) => (json!({ "brightness_pct": percent }), format!(" at {percent}%")),
    };
    let reversals = undo::reversals(&params, &facts, &ids);
    let mut members = facts.lights.unwrap_or_default();
    members.retain(|light| !ids.contains(&light.id));
    let member_ids: Vec<_> = members.iter().map(|light| light.id.clone()).collect();
    let summary = format!("Switch {state} {names} ({}){level}", params.room);
    let mut plan = hass::plan(summary, &ids, &member_ids, &facts.assumed.unwrap_or_default())
        .write(hass::call("light", &format!("turn_{state}"), &ids, data))
        .expect(state, equals(ids.clone()));
    for member in members.iter().filter(|light| light.state != hass::MISSING) {
        plan = plan.expect(value_name("state", &member.id, &ids), equals(state));
    }
    if let Some(near) = params.brightness.map(near) {
        let members = members.iter().filter(|light| light.dimmable).map(|light| &light.id);
        for id in facts.dimmable.iter().chain(members) {
            plan = plan
                .expect(value_name("brightness", id, &ids), between(*near.start(), *near.end()));
        }
    }
    Ok(hass::with_undo(plan, reversals))
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let ids = select(&params)?;
    let reach = Reach::read(&ids)?;
    let obeyed = |light: &Entity| {
        let is_near =
            |near: RangeInclusive<u8>| light.brightness().is_some_and(|is| near.contains(&is));
        light.state == goal(&params)
            && (!light.is_dimmable() || params.brightness.map(near).is_none_or(is_near))
    };
    if let Some(doubt) = reach.doubt(Entity::is_assumed, obeyed) {
        return Ok(doubt);
    }
    let mut values: Vec<(String, Value)> = Vec::new();
    for state in ["on", "off"] {
        values.push((state.into(), ids_where(reach.named(), |light| light.state == state).into()));
    }
    for light in reach.present() {
        values.push((value_name("brightness", &light.id, &ids), light.brightness().into()));
        if !ids.contains(&light.id) {
            values.push((value_name("state", &light.id, &ids), (&light.state).into()));
        }
    }
    Ok(observed(values))
}

fn goal(params: &Params) -> &'static str {
    if params.on { "on" } else { "off" }
}

fn near(percent: u8) -> RangeInclusive<u8> {
    percent - TOLERANCE..=(percent + TOLERANCE).min(100)
}

fn select(params: &Params) -> Result<Vec<String>> {
    hass::select("light", &params.room, params.device.as_deref())
}
