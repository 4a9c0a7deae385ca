use super::*;
use crate::{
    keys::{Key, Keyring},
    proposal::samples::{self, NOW},
};

fn entry(role: Role, amount: u32) -> Entry {
    Entry::new(role, Event::Proposed, Subject::default()).with("amount", amount)
}

fn block(end: Head, entries: &[Entry], keys: &Keyring) -> Block {
    let mut draft = Draft::new(end, None);
    entries.iter().for_each(|entry| drop(draft.add(entry, NOW, [7; 12], keys).unwrap()));
    let signed = draft.sign(keys).unwrap().unwrap();
    let (first_id, previous, end) = (end.id + 1, end.hash, signed.end_after(end));
    Block { first_id, previous, end, signatures: signed.signatures, text: signed.text }
}

/// Two entries of version 1, and three blocks of two.
fn log(amount: u32) -> (Vec<Single>, Vec<Block>) {
    let (keys, entries) =
        (samples::keys(), [Role::Gate, Role::Executor].map(|by| entry(by, amount)));
    let (mut singles, mut blocks, mut end) = (Vec::new(), Vec::new(), Head::of_empty_log());
    for entry in &entries {
        singles.push(Single::after(end, entry, NOW, [7; 12], &keys).unwrap());
        end = singles.last().unwrap().head();
    }
    for _ in 0..3 {
        blocks.push(block(end, &entries, &keys));
        end = blocks.last().unwrap().end;
    }
    (singles, blocks)
}

fn first_bad((singles, blocks): (Vec<Single>, Vec<Block>), erasure: Erasure) -> Option<AuditId> {
    let mut head = Head::of_empty_log();
    let mut all =
        singles.into_iter().map(Stored::Single).chain(blocks.into_iter().map(Stored::Block));
    let walked = all.try_for_each(|stored| {
        let entries = stored.authenticate(&samples::keys())?;
        entries.ids().try_for_each(|id| head.follow(&entries.record(id, erasure)?))
    });
    walked.is_err().then_some(head.id + 1)
}

#[test]
fn the_first_changed_entry_or_block_is_the_one_that_fails() {
    type Edit = fn(&mut Vec<Single>, &mut Vec<Block>);
    let edits: [(Edit, Option<AuditId>); 16] = [
        (|_, _| {}, None),
        (|old, _| old[1].link = old[1].link.replace("proposed", "executed"), Some(2)),
        (|old, _| old[1].detail = old[1].detail.as_ref().map(|it| it.replace("50", "51")), Some(2)),
        (|old, _| old[1].detail = None, Some(2)),
        (|old, _| old[1].signature = old[0].signature.clone(), Some(2)),
        (|old, _| _ = old.remove(0), Some(1)),
        (|old, _| old[1] = Single { id: 2, ..old[0].clone() }, Some(2)),
        (|old, _| old[1] = log(60).0.remove(1), Some(2)),
        (|_, new| new[1].text = new[1].text.replace("proposed", "executed"), Some(5)),
        (|_, new| new[1].text = new[1].text.replace(":50", ":51"), Some(5)),
        (|_, new| new[1].text = new[1].text.rsplit_once('\n').unwrap().0.into(), Some(5)),
        (|_, new| new[1].text = new[1].text_erased_through(6), Some(5)),
        (|_, new| new[1].signatures = new[0].signatures.clone(), Some(5)),
        (|_, new| _ = new.remove(0), Some(3)),
        (|_, new| new[1] = log(60).1.remove(1), Some(5)),
        (|_, new| new[2].end.hash = Digest::of("other"), Some(7)),
    ];
    for (number, (edit, expected)) in edits.into_iter().enumerate() {
        let mut log = log(50);
        edit(&mut log.0, &mut log.1);
        assert_eq!(first_bad(log, Erasure::default()), expected, "edit {number}");
    }
}

#[test]
fn a_detail_may_be_missing_only_as_far_as_the_gate_has_vouched() {
    let keys = samples::keys();
    for (role, expected) in [(Role::Gate, [None, Some(6)]), (Role::Executor, [Some(1); 2])] {
        let vouching = block(Head::of_empty_log(), &[Entry { role, ..Entry::erasure(5) }], &keys);
        let vouching = Stored::Block(vouching).authenticate(&keys).unwrap();
        let erasure = Erasure::vouched_by(&vouching.record(1, Erasure::default()).unwrap());
        let found = [5, 6].map(|through| {
            let (mut singles, mut blocks) = log(50);
            singles.iter_mut().for_each(|single| single.detail = None);
            blocks.iter_mut().for_each(|block| block.text = block.text_erased_through(through));
            assert!(!blocks[0].text.contains("amount") && blocks[2].text.contains("amount"));
            first_bad((singles, blocks), erasure)
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn an_executor_cannot_sign_an_entry_of_the_gates() {
    let keys = |gate| Keyring::new(vec![Key::ed25519([gate; 32])], vec![Key::ed25519([2; 32])]);
    let entries = [entry(Role::Executor, 1), entry(Role::Gate, 1)];
    let forged = Stored::Block(block(Head::of_empty_log(), &entries, &keys(9)));
    let forged = forged.authenticate(&keys(1)).unwrap();
    assert_eq!([1, 2].map(|id| forged.record(id, Erasure::default()).is_ok()), [true, false]);
    assert!(forged.signed_entry(2).is_err());
}
