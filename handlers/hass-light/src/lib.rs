//! Switches or dims a room's lights through Home Assistant.

use hass::ids_where;
use writgate_sdk::prelude::*;

handler!();

/// In percentage points. Lamps have steps of their own: 254, 100 or fewer.
const TOLERANCE: u8 = 1;

fn inspect(params: Params) -> Result<Facts> {
    let lights = hass::read_reachable(&select(&params)?)?;
    Ok(Facts {
        on: ids_where(&lights, |light| light.state == "on"),
        off: ids_where(&lights, |light| light.state == "off"),
        dimmable: ids_where(&lights, hass::Entity::is_dimmable),
    })
}

fn plan(params: Params, facts: Facts) -> Result<Plan> {
    let ids = select(&params)?;
    let (names, state) = (ids.join(", "), if params.on { "on" } else { "off" });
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
    let mut plan = hass::plan(format!("Switch {state} {names} ({}){level}", params.room), &ids)
        .write(hass::call("light", &format!("turn_{state}"), &ids, data))
        .expect(state, equals(ids.clone()));
    if let Some(percent) = params.brightness {
        for id in &facts.dimmable {
            let near = between(percent - TOLERANCE, (percent + TOLERANCE).min(100));
            plan = plan.expect(hass::value_name("brightness", id, &ids), near);
        }
    }
    Ok(plan)
}

fn observe(params: Params, _: Option<Receipt>) -> Result<Observation> {
    let ids = select(&params)?;
    let lights = hass::read_all(&ids)?;
    let states = ["on", "off"]
        .map(|state| (state.to_owned(), ids_where(&lights, |light| light.state == state).into()));
    let levels = lights
        .iter()
        .map(|light| (hass::value_name("brightness", &light.id, &ids), light.brightness().into()));
    Ok(hass::out_of_touch(&lights).unwrap_or_else(|| observed(states.into_iter().chain(levels))))
}

fn select(params: &Params) -> Result<Vec<String>> {
    hass::select("light", &params.room, params.device.as_deref())
}
