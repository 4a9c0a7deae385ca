//! All that a seed decides in advance: the proposals, what people say to them, and where to crash.

use std::{net::Ipv4Addr, ops::Range};

use serde_json::{Value, json};
use writgate_core::proposal::State;

use crate::dice::Dice;

pub const DNS: &str = "dns.record.update";
pub const REFUND: &str = "billing.refund.issue";
pub const COVER_STOP: &str = "home.cover.stop";
pub const STATE_GET: &str = "home.state.get";
/// The agent that also reads and halts a shutter, once in [`HOUSEHOLD_EVERY`] of the wishes.
pub const HOUSEHOLD: usize = 0;
pub const HOUSEHOLD_EVERY: usize = 10;
/// How many wishes are proposed side by side.
pub const AGENTS_AT_ONCE: usize = 8;

pub const AGENTS: [&str; 3] = ["bot-a", "bot-b", "bot-c"];
pub const PEOPLE: [&str; 2] = ["approver-a", "approver-b"];
/// A refund's amount is a multiple of this plus its wish's number, so the target can tell whose it is.
const AMOUNT_STEP: usize = 10_000;
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 18, 0, 0).to_bits();
pub const CHANGES_PER_NAME: usize = 7;

/// What [`Deed::votes_needed`] says, as policy. The checker believes the former.
pub const POLICY: &str = r#"
permit (principal, action, resource);
@escalate("Large") @approvers("finance")
forbid (principal, action == Action::"billing.refund.issue", resource) when { context.params.amount > 700000 };
@escalate("Very large") @approvers("finance") @quorum("2")
forbid (principal, action == Action::"billing.refund.issue", resource) when { context.params.amount > 850000 };
forbid (principal, action == Action::"billing.refund.issue", resource) when { context.params.amount > 950000 };
@escalate("Long-lived")
forbid (principal, action == Action::"dns.record.update", resource) when { context.params.ttl > 3600 };
"#;

/// What an agent wants done. It may propose it several times.
pub struct Wish {
    pub number: usize,
    pub agent: usize,
    pub deed: Deed,
    pub has_key: bool,
    pub repeats: usize,
    pub waits: bool,
    pub withdraws: bool,
    /// The wishes with which it is proposed as one batch, itself among them.
    pub batch: Option<Range<usize>>,
    /// Its agent asks to undo it once it is executed.
    pub regrets: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Deed {
    Refund { charge: String, amount: usize },
    Record { name: String, address: Ipv4Addr, ttl: usize },
}

impl Deed {
    /// `None` where it is forbidden.
    pub fn votes_needed(&self) -> Option<usize> {
        match self {
            Deed::Refund { amount: 950_001.., .. } => None,
            Deed::Refund { amount: 850_001.., .. } => Some(2),
            Deed::Refund { amount: 700_001.., .. } | Deed::Record { ttl: 3601.., .. } => Some(1),
            _ => Some(0),
        }
    }

    /// The charge or the name.
    pub fn place(&self) -> &str {
        let (Self::Refund { charge: place, .. } | Self::Record { name: place, .. }) = self;
        place
    }

    pub fn wish(&self) -> usize {
        match self {
            Self::Refund { amount, .. } => (amount - 1) % AMOUNT_STEP,
            Self::Record { address, .. } => address.to_bits().wrapping_sub(FIRST_ADDRESS) as usize,
        }
    }

    pub fn action(&self) -> &'static str {
        if matches!(self, Self::Refund { .. }) { REFUND } else { DNS }
    }
}

impl Wish {
    pub fn request(&self) -> Value {
        let params = match &self.deed {
            Deed::Refund { charge, amount } => json!({ "charge": charge, "amount": amount }),
            Deed::Record { name, address, ttl } => {
                json!({ "zone": "example.com", "name": name, "type": "A", "value": address, "ttl": ttl })
            }
        };
        let key = self.has_key.then(|| format!("wish-{}", self.number));
        json!({ "action": self.deed.action(), "params": params, "reason": self.number.to_string(), "idempotency_key": key })
    }

    /// Setting a record again without a key is a new request, and anything else a retry.
    pub fn is_done_once(&self) -> bool {
        self.has_key || matches!(self.deed, Deed::Refund { .. })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Approve,
    Deny,
    Recheck,
}

/// What a person does about a wish's proposal that is pending or unconfirmed.
pub fn verb(dice: Dice, person: usize, state: State, wish: usize) -> Option<Verb> {
    let verbs: &[_] = match state {
        State::Pending => &[(6, Some(Verb::Approve)), (1, Some(Verb::Deny)), (5, None)],
        _ => &[(1, Some(Verb::Recheck)), (3, None)],
    };
    dice.pick(state.as_str(), wish * PEOPLE.len() + person, verbs)
}

/// Every boundary between two steps: either side of each kind of commit, and of each request.
const BOUNDARIES: [&str; 21] = [
    "before the commit of planning",
    "after the commit of planning",
    "before the commit of inspected",
    "after the commit of inspected",
    "before the commit of pending",
    "after the commit of pending",
    "before the commit of approved",
    "after the commit of approved",
    "before the commit of running",
    "after the commit of running",
    "before the commit of executed",
    "after the commit of executed",
    "before the commit of denied",
    "after the commit of denied",
    "before the commit of unconfirmed",
    "after the commit of unconfirmed",
    "during a read",
    "during a guard's read",
    "during a write, before its effect",
    "during a write, after its effect",
    "as a proposal is sent",
];

pub struct Script {
    pub wishes: Vec<Wish>,
    /// Each crash waits at its boundary from that wish on.
    pub crashes: Vec<(usize, &'static str)>,
}

/// Low enough that agents reach it before the run ends.
pub fn refund_budget(proposals: usize) -> usize {
    proposals * 35_000
}

impl Script {
    pub fn new(dice: Dice, proposals: usize, crashes: usize) -> Self {
        assert!(proposals <= AMOUNT_STEP, "a run has at most {AMOUNT_STEP} proposals");
        let crash = |nth| {
            let boundary = BOUNDARIES[dice.roll("boundary", nth, BOUNDARIES.len())];
            (dice.roll("crash", nth, proposals * 4 / 5 + 1), boundary)
        };
        Self {
            wishes: (0..proposals).map(|number| wish(dice, number, proposals)).collect(),
            crashes: (0..crashes).map(crash).collect(),
        }
    }

    /// Makes batches of about a quarter of the wishes.
    pub fn with_batches(mut self, dice: Dice) -> Self {
        for (nth, some) in self.wishes.chunks_mut(4).enumerate() {
            let size = some.len().min(dice.pick("batch", nth, &[(7, 0), (1, 2), (1, 3), (1, 4)]));
            let (agent, first) = (some[0].agent, some[0].number);
            for wish in &mut some[..size] {
                (wish.agent, wish.has_key, wish.batch) = (agent, false, Some(first..first + size));
            }
        }
        self
    }

    /// Every other batch has a key.
    pub fn batch_request(&self, wishes: Range<usize>) -> Value {
        let key = wishes.start.is_multiple_of(8).then(|| format!("batch-{}", wishes.start));
        let reason = wishes.start.to_string();
        let steps = self.wishes[wishes].iter().map(Wish::request);
        let steps = steps.map(
            |it| json!({ "action": it["action"], "params": it["params"], "reason": it["reason"] }),
        );
        json!({ "steps": Vec::from_iter(steps), "reason": reason, "idempotency_key": key })
    }
}

fn wish(dice: Dice, number: usize, proposals: usize) -> Wish {
    let one_in = |purpose, sides| dice.roll(purpose, number, sides) == 0;
    // Few enough targets that runs queue for them, drift, and reach their limit.
    let target = dice.roll("target", number, proposals / 16 + 1);
    let deed = if one_in("refund", 2) {
        let amount = dice.roll("amount", number, 100) * AMOUNT_STEP + number + 1;
        Deed::Refund { charge: format!("ch_{target}"), amount }
    } else {
        Deed::Record {
            name: format!("host{target}.example.com"),
            address: Ipv4Addr::from_bits(FIRST_ADDRESS + number as u32),
            ttl: if one_in("ttl", 8) { 7200 } else { 300 },
        }
    };
    Wish {
        number,
        agent: dice.roll("agent", number, AGENTS.len()),
        deed,
        has_key: one_in("key", 2),
        repeats: usize::from(one_in("repeat", 8)),
        waits: !one_in("hurry", 4),
        withdraws: one_in("withdraw", 10),
        batch: None,
        regrets: one_in("regret", 3),
    }
}
