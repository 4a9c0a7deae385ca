//! Holds a proposal against the limits over a series.

use std::time::Duration;

use writgate_core::{
    code::Code,
    limits::{Charge, Limit, OnExceed},
    names::ProposalId,
    proposal::{Denial, Kind, Proposal},
    ruling::Escalation,
    time::Timestamp,
    value::Failure,
};
use writgate_store::{Result, Room, Tx};

use crate::{Gate, Setup};

/// What a proposal would use of its limits, and which of them it would pass.
#[derive(Default)]
pub(crate) struct Bill {
    charges: Vec<(Charge, Timestamp)>,
    pub escalations: Vec<Escalation>,
}

impl Bill {
    pub(crate) fn charge(&self, tx: &mut Tx, id: ProposalId) -> Result<()> {
        self.charges.iter().try_for_each(|(charge, expires)| tx.charge(id, charge, *expires))
    }
}

impl Gate {
    /// How far back its limits look.
    pub fn longest_window(&self) -> Duration {
        self.setup().limits.iter().map(|limit| limit.window.0).max().unwrap_or_default()
    }
}

impl Setup {
    /// `Err` where a limit denies. Of several, the one that takes longest to have room is named.
    pub(crate) fn bill(&self, tx: &mut Tx, proposal: &Proposal) -> Result<Result<Bill, Denial>> {
        let (intent, record) = (proposal.intent(), proposal.record());
        let (mut bill, mut worst) = (Bill::default(), None::<(&Limit, Room)>);
        if matches!(record.kind, Kind::Read | Kind::Halt) {
            return Ok(Ok(bill));
        }
        for limit in self.limits.iter().filter(|limit| limit.covers(&intent.action)) {
            let mut room = Room::Enough;
            for charge in limit.charges(intent, record.request.turn.as_deref()) {
                room = room.max(tx.room_for(&charge, limit.max, limit.window.0)?);
                bill.charges.push((charge, tx.now() + limit.window.0));
            }
            match &limit.on_exceed {
                _ if room == Room::Enough => {}
                OnExceed::Deny if worst.is_some_and(|(_, worst)| worst >= room) => {}
                OnExceed::Deny => worst = Some((limit, room)),
                OnExceed::Escalate { approvers } => bill.escalations.push(Escalation {
                    rule: format!("limit:{}", limit.name),
                    reason: exceeds(limit),
                    group: approvers.clone(),
                    quorum: 1,
                }),
            }
        }
        Ok(match worst {
            Some((limit, room)) => Err(denial(limit, room)),
            None => Ok(bill),
        })
    }
}

fn exceeds(limit: &Limit) -> String {
    format!("It would exceed the limit `{}`: {limit}.", limit.name)
}

fn denial(limit: &Limit, room: Room) -> Denial {
    let (retry_at, advice) = match room {
        Room::Later(at) => (Some(at), format!("Try again after {at}.")),
        _ => (None, "It is over that limit by itself, so trying again will not help.".into()),
    };
    Denial {
        retry_at,
        ..Failure::new(Code::LimitExceeded, format!("{} {advice}", exceeds(limit))).into()
    }
}
