//! What puts back the values of one name and type.

use writgate_sdk::prelude::*;

use crate::Place;

#[derive(Clone)]
pub enum Undo {
    /// The same action, with these params beside the place.
    Again(Json),
    Add(Json),
    Remove(String),
    Impossible(&'static str),
}

impl Undo {
    /// `provider` begins the names of its handlers.
    pub(crate) fn add_to(self, plan: Plan, place: Place<'_>, provider: &str) -> Plan {
        let at = |mut params: Json| {
            params["zone"] = place.zone.into();
            params["name"] = place.name.into();
            params["type"] = place.kind.as_str().into();
            Reversal::new(params)
        };
        let reversal = match self {
            Self::Again(params) => at(params),
            Self::Add(params) => at(params).by(format!("{provider}-add")),
            Self::Remove(value) => at(json!({ "value": value })).by(format!("{provider}-remove")),
            Self::Impossible(why) => return plan.no_undo(why),
        };
        plan.undo(&reversal)
    }
}
