//! A Merkle tree, by which one signature covers many entries and each can still be shown alone.
//!
//! Neighbours are paired level by level. One that is left over moves up as it is.

use crate::digest::Digest;

fn parent(left: &Digest, right: &Digest) -> Digest {
    Digest::of_parts(&[b"node", left.as_bytes(), right.as_bytes()])
}

fn level_above(level: &[Digest]) -> Vec<Digest> {
    let (pairs, left_over) = level.as_chunks();
    pairs.iter().map(|[left, right]| parent(left, right)).chain(left_over.to_vec()).collect()
}

/// `None` without leaves.
pub(super) fn root(leaves: &[Digest]) -> Option<Digest> {
    let mut level = level_above(leaves);
    while level.len() > 1 {
        level = level_above(&level);
    }
    level.pop()
}

/// The neighbours on the way from that leaf to the root.
pub(super) fn path(leaves: &[Digest], mut index: usize) -> Vec<Digest> {
    let (mut level, mut path) = (leaves.to_vec(), Vec::new());
    while level.len() > 1 {
        path.extend(level.get(index ^ 1));
        (level, index) = (level_above(&level), index / 2);
    }
    path
}

/// `None` where the path does not fit that place among `count` leaves.
pub(super) fn root_by(
    leaf: Digest,
    mut index: u64,
    mut count: u64,
    path: &[Digest],
) -> Option<Digest> {
    let (mut node, mut path, is_inside) = (leaf, path.iter(), index < count);
    while count > 1 {
        if index % 2 == 1 {
            node = parent(path.next()?, &node);
        } else if index + 1 < count {
            node = parent(&node, path.next()?);
        }
        (index, count) = (index / 2, count.div_ceil(2));
    }
    (is_inside && path.next().is_none()).then_some(node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_leads_to_the_root_only_from_its_own_leaf_and_place() {
        for count in 1..20_u64 {
            let leaves = Vec::from_iter((0..count).map(|each| Digest::of(each.to_string())));
            for (index, leaf) in leaves.iter().enumerate() {
                let path = path(&leaves, index);
                let fits = |leaf, place| root_by(leaf, place, count, &path) == root(&leaves);
                let places = (0..=count).filter(|place| fits(*leaf, *place));
                assert_eq!(Vec::from_iter(places), [index as u64]);
                assert!(!fits(Digest::of("other"), index as u64));
            }
        }
    }
}
