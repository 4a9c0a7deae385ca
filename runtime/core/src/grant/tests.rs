use std::{
    convert::Infallible,
    pin::pin,
    task::{Context, Poll, Waker},
};

use serde_json::json;

use super::*;
use crate::{
    keys::Key,
    plan::Fate,
    proposal::{Kind, Proposal, samples::*},
};

impl Ledger for Option<Timestamp> {
    type Error = Infallible;

    fn mark_spent(&mut self, _: GrantId, now: Timestamp) -> Result<bool, Infallible> {
        let unspent = self.is_none();
        self.get_or_insert(now);
        Ok(unspent)
    }

    fn spent_at(&mut self, _: GrantId) -> Result<Option<Timestamp>, Infallible> {
        Ok(*self)
    }

    fn after_commit(&mut self, _: Box<dyn FnOnce() + Send>) {}
}

fn proposal() -> Proposal {
    planned(Kind::Repeatable, json!({}), &["a"])
}

fn verified(scope: Scope) -> VerifiedGrant {
    let proposal = proposal();
    grant_for(&proposal, scope).verify(proposal.intent(), &keys()).unwrap()
}

#[test]
fn a_grant_with_any_character_changed_or_cut_off_is_refused() {
    let proposal = proposal();
    let text = grant_for(&proposal, Scope::Write).to_string();
    let holds = |text: &str| {
        text.parse::<Grant>().and_then(|grant| grant.verify(proposal.intent(), &keys())).is_ok()
    };
    assert!(holds(&text));
    for at in 0..text.len() {
        assert!(!holds(&text[..at]), "cut at {at}");
        let other = if &text[at..=at] == "1" { "2" } else { "1" };
        assert!(!holds(&format!("{}{other}{}", &text[..at], &text[at + 1..])), "changed at {at}");
    }
}

#[test]
fn a_grant_holds_only_for_its_intent_and_only_from_the_gate() {
    let (mine, other) = (proposal(), proposal());
    let grant = grant_for(&mine, Scope::Write);
    assert_eq!(grant.verify(other.intent(), &keys()).unwrap_err(), GrantError::OtherIntent);

    let executors_key_as_the_gates = Keyring::new(vec![Key::hmac([2; 32])], Vec::new());
    let forged = Grant::mint(*grant.unverified_claims(), &executors_key_as_the_gates).unwrap();
    assert!(matches!(forged.verify(mine.intent(), &keys()), Err(GrantError::Forged(_))));
}

#[test]
fn a_refusal_tells_a_replay_from_an_expiry() {
    let expiry = NOW + GRANT_LIFE;
    let spend = |ledger: &mut Option<Timestamp>, now| {
        verified(Scope::Write).spend(ledger, now).unwrap().map(drop)
    };
    let mut ledger = None;
    assert_eq!(spend(&mut ledger, expiry), Err(GrantError::Expired(expiry)));
    assert_eq!(spend(&mut ledger, NOW), Ok(()));
    assert_eq!(spend(&mut ledger, NOW), Err(GrantError::Spent(NOW)));
    assert_eq!(spend(&mut ledger, expiry), Err(GrantError::Spent(NOW)));
}

#[test]
fn a_scope_covers_only_its_own_kind_of_request() {
    assert_eq!(
        verified(Scope::Read).spend(&mut None, NOW).unwrap().unwrap_err(),
        GrantError::Scope
    );
    assert_eq!(verified(Scope::Write).into_read_permit(NOW).unwrap_err(), GrantError::Scope);
    assert!(verified(Scope::Read).into_read_permit(NOW).is_ok());
    assert!(verified(Scope::Read).into_read_permit(NOW + GRANT_LIFE).is_err());
    assert!(verified(Scope::Write).into_read_back(&mut None).unwrap().is_none());
    assert!(verified(Scope::Write).into_read_back(&mut Some(NOW)).unwrap().is_some());
}

#[test]
fn each_planned_write_can_be_taken_out_once() {
    let mut writes = undrifted("kv", vec![write(), write()]);
    let mut take = |fate: Option<Fate>| {
        let mut checks = Unchecked;
        let next =
            pin!(writes.clear_next(&mut checks)).poll(&mut Context::from_waker(Waker::noop()));
        fate.into_iter().for_each(|fate| writes.record(fate));
        next.map(|next| next.map(|write| write.map(|write| write.index())).ok())
    };
    let taken = [Some(Fate::Accepted), None, Some(Fate::Accepted), None, None].map(&mut take);
    // The third is asked for while the second is still on its way.
    assert_eq!(
        taken,
        [Some(Some(0)), Some(Some(1)), None, Some(None), Some(None)].map(Poll::Ready)
    );
}

#[test]
fn a_grant_of_either_scope_is_read_back_as_it_was_written() {
    for scope in [Scope::Read, Scope::Write] {
        let grant = grant_for(&proposal(), scope);
        assert_eq!(grant.to_string().parse(), Ok(grant));
    }
}

#[test]
fn a_grant_must_name_both_the_proposal_and_the_hash_of_its_intent() {
    let (mine, other) = (proposal(), proposal());
    let claims = *grant_for(&mine, Scope::Write).unverified_claims();
    for (id, intent, expected) in [
        (mine.grant_id(), mine.intent().hash(), Ok(())),
        (mine.grant_id(), other.intent().hash(), Err(GrantError::OtherIntent)),
        (other.grant_id(), mine.intent().hash(), Err(GrantError::OtherIntent)),
    ] {
        let grant = Grant::mint(Claims { id, intent, ..claims }, &keys()).unwrap();
        assert_eq!(grant.verify(mine.intent(), &keys()).map(drop), expected, "{grant}");
    }
}

#[test]
fn a_grant_that_the_ledger_lacks_is_void_until_it_expires() {
    struct Empty;

    impl Ledger for Empty {
        type Error = Infallible;

        fn mark_spent(&mut self, _: GrantId, _: Timestamp) -> Result<bool, Infallible> {
            Ok(false)
        }

        fn spent_at(&mut self, _: GrantId) -> Result<Option<Timestamp>, Infallible> {
            Ok(None)
        }

        fn after_commit(&mut self, _: Box<dyn FnOnce() + Send>) {}
    }

    let expiry = NOW + GRANT_LIFE;
    for (now, refusal) in [(NOW, GrantError::Void), (expiry, GrantError::Expired(expiry))] {
        assert_eq!(verified(Scope::Write).spend(&mut Empty, now).unwrap().unwrap_err(), refusal);
    }
}

#[test]
fn each_refusal_has_its_code() {
    for (refusal, code) in [
        (GrantError::Malformed, "grant-invalid"),
        (GrantError::Forged(SignatureError::Mismatch), "grant-invalid"),
        (GrantError::OtherIntent, "grant-invalid"),
        (GrantError::Scope, "grant-invalid"),
        (GrantError::Expired(NOW), "grant-expired"),
        (GrantError::Spent(NOW), "grant-spent"),
        (GrantError::Void, "grant-void"),
    ] {
        assert_eq!(
            Failure::from(refusal.clone()),
            Failure::new(Code::parse(code), refusal.to_string())
        );
    }
}
