//! A map whose changes can be rolled back.

use std::{collections::BTreeMap, ops::Deref};

#[derive(Clone)]
pub(crate) struct Table<K, V> {
    rows: BTreeMap<K, V>,
    /// What each key held before a change of the open transaction, oldest first.
    undo: Vec<(K, Option<V>)>,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { rows: BTreeMap::new(), undo: Vec::new() }
    }
}

impl<K: Ord + Clone, V: Clone> Table<K, V> {
    pub(super) fn set(&mut self, key: K, value: V) {
        self.undo.push((key.clone(), self.rows.insert(key, value)));
    }

    pub(super) fn unset(&mut self, key: &K) {
        if let Some(old) = self.rows.remove(key) {
            self.undo.push((key.clone(), Some(old)));
        }
    }

    /// Says whether the row is there and `fits`.
    pub(super) fn change_if(
        &mut self,
        key: &K,
        fits: impl FnOnce(&V) -> bool,
        change: impl FnOnce(&mut V),
    ) -> bool {
        let Some(row) = self.rows.get_mut(key).filter(|row| fits(row)) else { return false };
        self.undo.push((key.clone(), Some(row.clone())));
        change(row);
        true
    }

    pub(super) fn end_transaction(&mut self, keep: bool) {
        for (key, old) in self.undo.drain(..).rev().filter(|_| !keep) {
            match old {
                Some(old) => self.rows.insert(key, old),
                None => self.rows.remove(&key),
            };
        }
    }
}

impl<K, V> Deref for Table<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &BTreeMap<K, V> {
        &self.rows
    }
}
