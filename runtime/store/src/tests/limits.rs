//! The totals by which limits are checked, held against the plain sum of the charges.

use std::collections::HashMap;

use super::*;

/// A charge as the test remembers it: its proposal, item, amount and time.
type Made = (ProposalId, Option<String>, u64, Timestamp);

fn expected(made: &[Made], charge: &Charge, max: u64, window: Duration, now: Timestamp) -> Quota {
    let mut counted = HashMap::new();
    for (id, item, amount, at) in made.iter().filter(|(.., at)| *at + window > now) {
        counted.insert(item.clone().unwrap_or_else(|| id.to_string()), (*at, *amount));
    }
    let mut used: u64 = counted.values().map(|(_, amount)| amount).sum();
    if charge.amount > max {
        return Quota::Never;
    }
    if used + charge.amount <= max
        || charge.item.as_ref().is_some_and(|it| counted.contains_key(it))
    {
        return Quota::Enough;
    }
    let mut oldest_first: Vec<_> = counted.into_values().collect();
    oldest_first.sort();
    let last_to_go = oldest_first.into_iter().find(|(_, amount)| {
        used -= amount;
        used + charge.amount <= max
    });
    Quota::Later(last_to_go.unwrap().0 + window)
}

#[tokio::test]
async fn any_window_and_any_maximum_give_what_adding_up_the_charges_gives() {
    for is_distinct in [false, true] {
        let fixture = Fixture::new();
        let checked = fixture.store.write(Turn::ROUTINE, move |tx| {
            let mut state = 7_u64;
            let mut below = |bound: u64| {
                state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                (state >> 24) % bound
            };
            let mut made: Vec<Made> = Vec::new();
            for _ in 0..1500 {
                // Steps and windows of every size, so that each span has its turn at both ends.
                let (step, length) = (1 << below(27), 1 << below(33));
                tx.now = tx.now + Duration::from_millis(below(step));
                let window = Duration::from_millis(1 + below(length));
                let (item, amount, max) = match is_distinct {
                    true => (Some(below(60).to_string()), 1, 1 + below(40)),
                    false => (None, below(50), below(2000)),
                };
                let charge = Charge { bucket: "b".into(), item, amount };
                let room = tx.quota(&charge, max, window)?;
                assert_eq!(room, expected(&made, &charge, max, window, tx.now));
                let id = ProposalId::new(tx.now, 0, std::array::from_fn(|_| below(256) as u8));
                tx.charge(id, &charge, tx.now + window)?;
                made.push((id, charge.item, amount, tx.now));
                if below(4) == 0 {
                    tx.return_charges(made.remove(below(made.len() as u64) as usize).0)?;
                }
            }
            made.iter().try_for_each(|(id, ..)| tx.return_charges(*id))?;
            tx.settle_all_returns()?;
            tx.exists("SELECT 1 FROM limit_totals", &[])
        });
        assert!(!checked.await.unwrap(), "totals were left over");
    }
}

#[tokio::test]
async fn retention_keeps_a_charge_while_its_window_lasts() {
    let fixture = Fixture::new();
    assert_eq!(fixture.try_charge(None, 1, 1).await.0, Quota::Enough);
    fixture.pass(59);
    fixture.store.erase_charges(fixture.store.now()).await.unwrap();
    assert_eq!(fixture.try_charge(None, 1, 1).await.0, Quota::Later(NOW + Duration::from_secs(60)));

    fixture.pass(1);
    fixture.store.erase_charges(fixture.store.now()).await.unwrap();
    let left = "SELECT 1 FROM limit_charges UNION SELECT 1 FROM limit_totals";
    assert!(!fixture.store.read(move |view| view.exists(left, &[])).await.unwrap());
}
