//! The order of blocks whose places no role has signed, against someone who can write to the store
//! and works the chain's hashes out anew.

use std::collections::HashMap;

use writgate_core::audit::{Commit, Draft, Entry, Event, SignedBlock, Subject};

use super::*;
use crate::sql::params;

/// Each block with its writer, and the block at whose end that began it. `b` and `c` were under way together.
const WRITTEN: [(char, u64, Option<char>); 5] = [
    ('a', 1, None),
    ('b', 1, Some('a')),
    ('c', 2, Some('a')),
    ('d', 2, Some('c')),
    ('e', 1, Some('d')),
];

fn blocks() -> HashMap<char, SignedBlock> {
    let (mut blocks, mut ends, mut end) = (HashMap::new(), HashMap::new(), Head::of_empty_log());
    for (name, writer, seen) in WRITTEN {
        let after = seen.map_or(Head::of_empty_log(), |seen| ends[&seen]);
        let mut draft = Draft::new(after, Some((writer, Commit::new(name.into()))));
        let entry = Entry::new(Role::Gate, Event::LoggedIn, Subject::default());
        draft.add(&entry, NOW, [0; 12], &keys()).unwrap();
        let block = draft.sign(&keys()).unwrap().unwrap();
        end = block.end_after(end);
        ends.insert(name, end);
        blocks.insert(name, block);
    }
    blocks
}

async fn first_bad(order: &'static str) -> Option<u64> {
    let fixture = Fixture::new();
    let stored = fixture.store.write(Turn::ROUTINE, move |tx| {
        let (blocks, mut end) = (blocks(), Head::of_empty_log());
        order.chars().try_for_each(|name| {
            let (block, previous) = (&blocks[&name], end.hash);
            end = block.end_after(end);
            let sql = "INSERT INTO audit_blocks VALUES (?1, ?1, NULL, '', ?2, ?3, ?4, ?5)";
            tx.execute(
                sql,
                params![end.id, previous, end.hash, &block.signatures, packing::pack(&block.text)?],
            )
        })
    });
    stored.await.unwrap();
    match fixture.store.verify_audit(&[]).await.unwrap() {
        Verdict::Whole(_) => None,
        Verdict::Broken { first_bad, .. } => Some(first_bad),
    }
}

#[tokio::test]
async fn a_block_that_is_removed_moved_or_repeated_shows_in_the_first_one_that_saw_it() {
    for (order, expected) in [
        ("abcde", None),
        ("bcde", Some(1)),
        ("acde", Some(3)),
        ("abde", Some(3)),
        ("acbde", Some(4)),
        ("abced", Some(4)),
        ("abcdeb", Some(6)),
        ("abcdee", Some(6)),
        // As with a log that is cut off, only a checkpoint shows what no later block has seen.
        ("ac", None),
    ] {
        assert_eq!(first_bad(order).await, expected, "{order}");
    }
}
