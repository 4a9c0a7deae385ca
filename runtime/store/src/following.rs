//! Waits for a proposal to change, whichever process changes it.

use writgate_core::proposal::Proposal;

use crate::{About, Follower, Read, Result, Storage, wake::LOOK_AGAIN};

/// Which of another process's changes are worth a read of the store at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interest {
    AnyChange,
    /// Only one after which the proposal is no longer under way.
    Rest,
}

impl Follower {
    /// Whether it has heard of a revision later than that of `known`.
    pub fn has_heard_beyond(&self, known: &Proposal) -> bool {
        self.followed.latest.lock().revision > known.revision()
    }

    /// Waits for a revision later than that of `known`. Dropping the future loses nothing.
    pub async fn after(
        &self,
        store: &impl Storage,
        known: &Proposal,
        interest: Interest,
    ) -> Result<Proposal> {
        let (id, mut looked_for) = (self.id, known.revision());
        loop {
            // Made before the look, so that it hears of whatever the look misses.
            let changed = self.followed.changed.notified();
            let heard = self.followed.latest.lock().clone();
            let is_news = heard.revision > looked_for
                && (interest == Interest::AnyChange
                    || heard.is_at_rest
                    || heard.proposal.is_some());
            if !is_news && tokio::time::timeout(LOOK_AGAIN, changed).await.is_ok() {
                continue;
            }
            looked_for = looked_for.max(heard.revision);
            let latest = match heard.proposal.filter(|_| is_news) {
                Some(proposal) => Some(proposal),
                None => match store
                    .query_about(
                        Read::Quick,
                        move || About::Proposal(id),
                        move |view| view.load(id),
                    )
                    .await
                {
                    // During a rotation, the new key reaches this process in a moment.
                    Err(error) if error.is_for_other_processes() => None,
                    loaded => loaded?,
                },
            };
            if let Some(latest) = latest.filter(|latest| latest.revision() > known.revision()) {
                return Ok(latest);
            }
        }
    }
}
