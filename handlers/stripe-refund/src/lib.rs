//! Refunds a Stripe charge, and finds that very refund again by its id or its metadata.

use serde::Deserialize;
use writgate_sdk::prelude::*;

handler!(apply);

#[derive(Deserialize)]
struct Charge {
    amount: u64,
    amount_captured: Option<u64>,
    amount_refunded: u64,
    currency: String,
    captured: Option<bool>,
    status: Option<String>,
    #[serde(default)]
    disputed: bool,
}

#[derive(Deserialize)]
struct Refund {
    id: String,
    amount: i64,
    charge: Option<String>,
    status: Option<String>,
    failure_reason: Option<String>,
    pending_reason: Option<String>,
    #[serde(default)]
    metadata: Json,
}

#[derive(Deserialize)]
struct Page {
    data: Vec<Refund>,
    #[serde(default)]
    has_more: bool,
}

fn inspect(params: Params) -> Result<Facts> {
    let id = &params.charge;
    let Some(charge) = Request::get(&["v1", "charges", id]).read()?.json_if_found::<Charge>()?
    else {
        fail!("charge-not-found", "Stripe has no charge {id}");
    };
    if charge.captured == Some(false) || charge.status.as_deref() == Some("failed") {
        fail!(
            "charge-not-paid",
            "{id} failed or was never captured, so there is nothing to refund"
        );
    }
    Ok(Facts {
        currency: charge.currency.to_ascii_lowercase(),
        paid: charge.amount_captured.unwrap_or(charge.amount),
        refunded: charge.amount_refunded,
        disputed: charge.disputed,
    })
}

fn plan(Params { charge, amount }: Params, facts: Facts) -> Result<Plan> {
    let (currency, allowed) = (&facts.currency, setting::<String>("currency")?.to_lowercase());
    if *currency != allowed {
        fail!("wrong-currency", "{charge} is in {currency}; this action refunds only in {allowed}");
    }
    let (refund, step) = in_currency(amount.into(), currency);
    let money = |amount| Money { amount, ..refund };
    let (paid, left) = (money(facts.paid), money(facts.paid.saturating_sub(facts.refunded)));
    if refund.amount > left.amount {
        fail!("amount-too-large", "{refund} is more than the {left} left to refund of {charge}");
    }
    if !amount.is_multiple_of(step) {
        fail!(
            "invalid-amount",
            "In {currency}, Stripe needs an amount that is a multiple of {step}"
        );
    }
    let before = money(facts.refunded);
    let request = Request::post(&["v1", "refunds"]).form(&[
        ("charge", &charge),
        ("amount", &amount.to_string()),
        ("metadata[writgate_proposal]", &proposal_id()),
    ]);
    Ok(Plan::new(format!(
        "Refund {refund} of charge {charge} ({paid} paid, {before} refunded so far)"
    ))
    .target(&charge)
    .write(request)
    .expect("charge", equals(&charge))
    .expect("amount", equals(amount))
    .expect("status", equals("succeeded")))
}

fn apply(_: Params) -> Result<Receipt> {
    let refund = send_all()?.and_then(|reply| reply.json::<Refund>().ok());
    Ok(Receipt { id: refund.map(|refund| refund.id) })
}

fn observe(params: Params, receipt: Option<Receipt>) -> Result<Observation> {
    let refund = match receipt.and_then(|receipt| receipt.id) {
        Some(id) => Request::get(&["v1", "refunds", &id]).read()?.json_if_found()?,
        None => find_by_proposal(&params.charge)?,
    };
    let Some(refund) = refund else {
        return Ok(observed(["charge", "amount", "status"].map(|name| (name, Value::Nothing))));
    };
    let status = refund.status.as_deref().unwrap_or("pending");
    let why = refund.failure_reason.or(refund.pending_reason).map(|why| format!(" ({why})"));
    let report =
        format!("Stripe reports the refund {} as {status}{}", refund.id, why.unwrap_or_default());
    Ok(match status {
        "succeeded" => observed([
            ("refund", refund.id.into()),
            ("charge", refund.charge.into()),
            ("amount", refund.amount.into()),
            ("status", status.into()),
        ]),
        "failed" | "canceled" => Observation::Rejected(report),
        // `pending`, `requires_action`, and any status that Stripe adds: the money may yet move.
        _ => Observation::NotYet(report),
    })
}

/// Another refund of the same amount is not this one: only the proposal's id tells them apart.
fn find_by_proposal(charge: &str) -> Result<Option<Refund>> {
    let proposal = proposal_id();
    let first = Request::get(&["v1", "refunds"]).query("charge", charge).query("limit", 100);
    let mut request = first.clone();
    loop {
        let Page { data, has_more } = request.read()?.json()?;
        let last = data.last().map(|refund| refund.id.clone()).filter(|_| has_more);
        let ours = data.into_iter().find(|each| each.metadata["writgate_proposal"] == proposal);
        match (ours, last) {
            (None, Some(last)) => request = first.clone().query("starting_after", last),
            (ours, _) => return Ok(ours),
        }
    }
}

/// The amount as Stripe counts it, and the number that it must be a multiple of.
fn in_currency(amount: u64, currency: &str) -> (Money<'_>, u32) {
    let money = Money::new(amount, currency);
    match currency {
        // These have no decimals any more, but Stripe's API still counts hundredths.
        "isk" | "ugx" => (Money { decimals: 2, ..money }, 100),
        "mga" => (Money { decimals: 0, ..money }, 1),
        _ => (money, if money.decimals == 3 { 10 } else { 1 }),
    }
}
