//! A semaphore that no holder can use up.
//!
//! Invariant: a holder gets no more than it leaves free. So one alone has half of the pool, and a
//! newcomer finds room at once, however long the others keep what they have. Of those who wait,
//! whoever holds least is served first.

use std::{
    collections::{BTreeMap, HashMap},
    future::poll_fn,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Poll, Waker},
};

#[derive(Clone)]
pub struct Pool<Holder>(Arc<Mutex<State<Holder>>>);

struct State<Holder> {
    free: usize,
    accounts: HashMap<Holder, Account>,
    waiting: usize,
    next_ticket: u64,
}

#[derive(Default)]
struct Account {
    held: usize,
    /// The amounts that it waits for, by their tickets.
    queue: BTreeMap<u64, (usize, Waker)>,
}

/// A part of a pool, which goes back when this is dropped.
pub struct Share<Holder: Eq + Hash> {
    pool: Pool<Holder>,
    holder: Holder,
    amount: usize,
    /// Set while it may still be in its holder's queue.
    ticket: Option<u64>,
}

impl Account {
    /// A holder may have one unit more than it leaves free, or nobody could take the last unit.
    fn has_room(&self, amount: usize, free: usize) -> bool {
        free.checked_sub(amount).is_some_and(|left| self.held + amount <= left.saturating_add(1))
    }
}

impl<Holder: Eq + Hash> Pool<Holder> {
    pub fn new(size: usize) -> Self {
        let state = State { free: size, accounts: HashMap::new(), waiting: 0, next_ticket: 0 };
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn held_by(&self, holder: &Holder) -> usize {
        self.state().accounts.get(holder).map_or(0, |account| account.held)
    }

    fn state(&self) -> MutexGuard<'_, State<Holder>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<Holder: Clone + Eq + Hash> Pool<Holder> {
    /// `None` where the holder would have to wait, or would then hold more than `most`.
    pub fn try_take(&self, holder: &Holder, amount: usize, most: usize) -> Option<Share<Holder>> {
        let state = &mut *self.state();
        let account = state.accounts.entry(holder.clone()).or_default();
        let has_room = account.queue.is_empty() && account.has_room(amount, state.free);
        if !has_room || account.held + amount > most {
            state.forget_if_idle(holder);
            return None;
        }
        account.held += amount;
        state.free -= amount;
        Some(Share { pool: self.clone(), holder: holder.clone(), amount, ticket: None })
    }

    /// Waits for the holder's turn, which never comes for more than half of the pool.
    pub async fn take(&self, holder: &Holder, amount: usize) -> Share<Holder> {
        if let Some(share) = self.try_take(holder, amount, usize::MAX) {
            return share;
        }
        let ticket = self.state().enqueue(holder.clone(), amount);
        let mut share =
            Share { pool: self.clone(), holder: holder.clone(), amount, ticket: Some(ticket) };
        let served = poll_fn(|context| {
            let mut state = self.state();
            let account = state.accounts.get_mut(holder);
            match account.and_then(|account| account.queue.get_mut(&ticket)) {
                Some((_, waker)) => {
                    waker.clone_from(context.waker());
                    Poll::Pending
                }
                None => Poll::Ready(()),
            }
        });
        served.await;
        share.ticket = None;
        share
    }
}

impl<Holder: Eq + Hash> State<Holder> {
    fn enqueue(&mut self, holder: Holder, amount: usize) -> u64 {
        self.next_ticket += 1;
        self.waiting += 1;
        let queue = &mut self.accounts.entry(holder).or_default().queue;
        queue.insert(self.next_ticket, (amount, Waker::noop().clone()));
        // Something may have come back since the holder found no room.
        self.serve();
        self.next_ticket
    }

    fn serve(&mut self) {
        while self.waiting > 0 {
            let free = self.free;
            let ready = self.accounts.values_mut().filter_map(|account| {
                let (&ticket, &(amount, _)) = account.queue.first_key_value()?;
                account.has_room(amount, free).then_some((ticket, account))
            });
            // Tickets are unique, so the choice does not depend on the map's order.
            let next = ready.min_by_key(|(ticket, account)| (account.held, *ticket));
            let Some((_, account)) = next else { return };
            let Some((_, (amount, waker))) = account.queue.pop_first() else { return };
            account.held += amount;
            self.free -= amount;
            self.waiting -= 1;
            waker.wake();
        }
    }

    fn forget_if_idle(&mut self, holder: &Holder) {
        let is_idle = |account: &Account| account.held == 0 && account.queue.is_empty();
        if self.accounts.get(holder).is_some_and(is_idle) {
            self.accounts.remove(holder);
        }
    }
}

impl<Holder: Eq + Hash> Drop for Share<Holder> {
    fn drop(&mut self) {
        let state = &mut *self.pool.state();
        let Some(account) = state.accounts.get_mut(&self.holder) else { return };
        if self.ticket.and_then(|ticket| account.queue.remove(&ticket)).is_some() {
            state.waiting -= 1;
        } else {
            account.held -= self.amount;
            state.free += self.amount;
        }
        state.serve();
        state.forget_if_idle(&self.holder);
    }
}

#[cfg(test)]
pub(super) mod tests {
    use std::{pin::Pin, task::Context};

    use super::*;

    pub(in crate::budget) fn poll<T>(future: &mut Pin<Box<impl Future<Output = T>>>) -> Option<T> {
        match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => Some(value),
            Poll::Pending => None,
        }
    }

    fn take_all(pool: &Pool<&'static str>, holder: &'static str) -> Vec<Share<&'static str>> {
        std::iter::from_fn(|| pool.try_take(&holder, 1, usize::MAX)).collect()
    }

    #[test]
    fn each_holder_gets_half_of_what_the_others_have_left() {
        let pool = Pool::new(16);
        let shares = ["a", "b", "c", "d", "e", "f"].map(|holder| take_all(&pool, holder));
        assert_eq!(shares.each_ref().map(Vec::len), [8, 4, 2, 1, 1, 0]);
        drop(shares);
        assert_eq!(take_all(&pool, "f").len(), 8);
        assert!(pool.state().accounts.is_empty());
    }

    #[test]
    fn whoever_holds_least_is_served_first_and_a_wait_that_is_given_up_takes_nothing() {
        let pool = Pool::new(4);
        let [mut hog, _b, _c] = ["hog", "b", "c"].map(|holder| take_all(&pool, holder));
        let mut waits = [&"hog", &"gone", &"new"].map(|holder| Box::pin(pool.take(holder, 1)));
        assert!(waits.iter_mut().all(|wait| poll(wait).is_none()));
        let [mut earlier, gone, mut later] = waits;
        hog.pop();
        drop(gone);
        let served = poll(&mut later);
        assert!(served.is_some() && poll(&mut earlier).is_none());
        drop((served, hog));
        assert!(poll(&mut earlier).is_some());
    }
}
