//! Puts each light back as it was.

use writgate_sdk::prelude::*;

use crate::{Facts, Params, goal, near};

/// Whether a light is on, and if the plan dims it, how bright it is.
type Setting = (bool, Option<u8>);

pub(crate) fn reversals(
    params: &Params,
    facts: &Facts,
    ids: &[String],
) -> Result<Vec<Reversal>, &'static str> {
    let back = |device: Option<&String>, ids: &[String], (on, brightness): Setting| {
        let asked =
            json!({ "room": params.room, "device": device, "on": on, "brightness": brightness });
        let reversal = Reversal::new(asked).while_fact(goal(params), equals(ids.to_vec()));
        // The facts have a brightness only for one light, and only where it is set.
        match params.brightness.filter(|_| brightness.is_some() && ids.len() == 1).map(near) {
            Some(near) => reversal.while_fact("brightness", between(*near.start(), *near.end())),
            None => reversal,
        }
    };
    let setting = |is_on: bool, brightness: Option<u8>| {
        (is_on, brightness.filter(|_| is_on).map(|it| it.max(1)))
    };
    if facts.assumed.is_some() {
        return Err("Home Assistant only assumes the state of these lights");
    }
    let Some(lights) = &facts.lights else {
        return Ok(vec![back(
            params.device.as_ref(),
            ids,
            setting(facts.on == ids, facts.brightness),
        )]);
    };
    let present = lights.iter().filter(|light| light.state != hass::MISSING);
    let before =
        Vec::from_iter(present.map(|it| (&it.id, setting(it.state == "on", it.brightness))));
    let is_even = before.iter().all(|(_, each)| *each == before[0].1);
    let has_groups = before.iter().any(|(id, _)| !ids.contains(id));
    match before.first() {
        Some((_, all)) if is_even && (has_groups || all.1.is_none()) => {
            Ok(vec![back(params.device.as_ref(), ids, *all)])
        }
        _ if has_groups => {
            Err("The members of a group differ, and only the whole group can be set")
        }
        _ => Ok(before
            .into_iter()
            .map(|(id, was)| back(Some(id), std::slice::from_ref(id), was))
            .collect()),
    }
}
