//! Refunds a Stripe charge, and finds that very refund again by its id or its metadata.

mod payer;

use stripe::{Charge, Refund};
use writgate_sdk::prelude::*;

use crate::payer::Payer;

handler!(apply);

fn targets(Params { charge: id, .. }: Params) -> Result<Vec<String>> {
    check_id(&id)?;
    // Only a read tells which charge a payment intent stands for.
    Ok(if stripe::is_payment_intent(&id) { Vec::new() } else { vec![id] })
}

/// A payment intent would get round a rule about `params.charge`, so the operator must allow it.
fn check_id(id: &str) -> Result<()> {
    if stripe::is_payment_intent(id) && !setting::<bool>("payment_intents")? {
        fail!(
            "payment-intent-not-allowed",
            "{id} is a payment intent, which this action takes only if the operator sets \
             `payment_intents`; give the id of its charge, which starts with ch_ or py_"
        );
    }
    Ok(())
}

fn inspect(Params { charge: id, .. }: Params) -> Result<Facts> {
    check_id(&id)?;
    let charge = Charge::read(&id)?;
    if let Some(obstacle) = charge.obstacle {
        return Err(obstacle);
    }
    Ok(Facts {
        currency: charge.currency,
        paid: charge.paid,
        refunded: charge.refunded,
        disputed: charge.disputed,
        charge_id: (charge.id != id).then_some(charge.id),
        seller: charge.seller,
        transfer_group: charge.transfer_group,
        application_fee: charge.application_fee,
        transferred: charge.transferred,
        account: charge.account,
        direct: charge.is_direct.then_some(true),
    })
}

fn plan(Params { charge, amount }: Params, facts: Facts) -> Result<Plan> {
    let charge = facts.charge_id.as_ref().unwrap_or(&charge);
    let (currency, allowed) = (&facts.currency, setting::<String>("currency")?.to_lowercase());
    if *currency != allowed {
        fail!("wrong-currency", "{charge} is in {currency}; this action refunds only in {allowed}");
    }
    let money = |amount| stripe::money(amount, currency);
    let (refund, paid, before) = (money(amount), money(facts.paid), money(facts.refunded));
    let left = money(facts.paid.saturating_sub(facts.refunded));
    if refund.amount > left.amount {
        fail!("amount-too-large", "{refund} is more than the {left} left to refund of {charge}");
    }
    let step = stripe::step(currency);
    if !amount.is_multiple_of(step) {
        fail!(
            "invalid-amount",
            "{amount} is {refund}; in {currency}, Stripe needs a multiple of {step}"
        );
    }
    let payer = Payer::of(charge, amount, &facts)?;
    let (digits, proposal) = (amount.to_string(), proposal_id());
    let own =
        [("charge", &**charge), ("amount", &digits), ("metadata[writgate_proposal]", &proposal)];
    let plan = Plan::new(format!(
        "Refund {refund} of charge {charge} ({paid} paid, {before} refunded so far){}",
        payer.words
    ))
    .target(charge)
    .no_undo("The money goes back to the customer, and only they can pay it again")
    .write(Request::post(&["v1", "refunds"]).form(&[&own[..], &payer.fields()].concat()))
    .expect("charge", equals(charge))
    .expect("amount", equals(amount.cast_signed()))
    .expect("status", equals("succeeded"));
    Ok(if payer.reverses_transfer { plan.expect("seller_paid", equals(true)) } else { plan })
}

fn apply(_: Params) -> Result<Receipt> {
    let refund = send_all()?.and_then(|reply| reply.json::<Refund>().ok());
    Ok(Receipt { id: refund.map(|refund| refund.id) })
}

fn observe(params: Params, receipt: Option<Receipt>) -> Result<Observation> {
    let proposal = proposal_id();
    let refund = match receipt.and_then(|receipt| receipt.id) {
        // Stripe deletes no refund, so a 404 is a proxy's or another account's, and shows nothing.
        Some(id) => Some(Request::get(&["v1", "refunds", &id]).read()?.json()?),
        // Another refund of the same amount is not this one: only the proposal's id tells them apart.
        None => stripe::find_refund(&params.charge, |refund| {
            refund.metadata["writgate_proposal"] == proposal
        })?,
    };
    let seller_paid = payer::sellers_pay()?.then_some("seller_paid");
    let Some(refund) = refund else {
        let names = ["charge", "amount", "status"].into_iter().chain(seller_paid);
        return Ok(observed(names.map(|name| (name, Value::Nothing))));
    };
    let status = refund.status.as_deref().unwrap_or("pending");
    let why = refund.failure_reason.or(refund.pending_reason).map(|why| format!(" ({why})"));
    let report =
        format!("Stripe reports the refund {} as {status}{}", refund.id, why.unwrap_or_default());
    Ok(match status {
        "succeeded" => {
            let reversed =
                seller_paid.map(|name| (name, refund.transfer_reversal.is_some().into()));
            let always = [
                ("refund", refund.id.into()),
                ("charge", refund.charge.into()),
                ("amount", refund.amount.into()),
                ("status", status.into()),
            ];
            observed(always.into_iter().chain(reversed))
        }
        "failed" | "canceled" => Observation::Rejected(report),
        // `pending`, `requires_action`, and any status that Stripe adds: the money may yet move.
        _ => Observation::NotYet(report),
    })
}
