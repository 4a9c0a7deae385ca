//! Carries a gate's requests to link an account to an executor, and the answers back.
//!
//! Invariant (P7): the gate signs a request with its id and expiry, and the executor its answer with
//! that id. So an edit can neither file a code under another person, nor send a browser elsewhere.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use writgate_core::{
    keys::Role,
    link::{LinkAnswer, LinkRequest},
    time::Timestamp,
};

use crate::{
    Lock, Result, Storage, Store, Turn, Tx, View,
    sql::{Row, params},
};

const PURPOSE: &str = "link";

impl View<'_> {
    fn sign_for_link(&self, role: Role, id: &str, value: &impl Serialize) -> Result<String> {
        let text = serde_json::to_string(value)?;
        let signature = self.keys().sign(role, PURPOSE, &[id.as_bytes(), text.as_bytes()])?;
        Ok(format!("{signature} {text}"))
    }

    fn verify_for_link<T: DeserializeOwned>(
        &self,
        role: Role,
        id: &str,
        signed: &str,
    ) -> Option<T> {
        let (signature, text) = signed.split_once(' ')?;
        let parts = [id.as_bytes(), text.as_bytes()];
        self.keys().verify(role, PURPOSE, &parts, &signature.parse().ok()?).ok()?;
        serde_json::from_str(text).ok()
    }
}

impl Store {
    /// Gives the request's id. No executor takes it after `life`.
    pub async fn ask_for_link(&self, request: LinkRequest, life: Duration) -> Result<String> {
        let id = self.new_id()?.to_string();
        self.change_link_requests(move |tx| {
            let expires = tx.now + life;
            let signed = tx.sign_for_link(Role::Gate, &id, &(expires, request))?;
            tx.execute("DELETE FROM link_requests WHERE expires <= ?1", params![tx.now])?;
            let sql =
                "INSERT INTO link_requests (id, expires, request, is_taken) VALUES (?1, ?2, ?3, 0)";
            tx.execute(sql, params![&id, expires, &signed]).map(|()| id)
        })
        .await
    }

    /// Those that a gate has signed and no executor has taken, each with its id.
    pub async fn link_requests(&self) -> Result<Vec<(String, LinkRequest)>> {
        self.read(|view| {
            let sql = "SELECT id, request FROM link_requests WHERE is_taken = 0 AND expires > ?1";
            let rows = view.rows(sql, params![view.now], |row| Ok((row.text()?, row.text()?)))?;
            let verified = rows.into_iter().filter_map(|(id, signed)| {
                let (expires, request): (Timestamp, _) =
                    view.verify_for_link(Role::Gate, &id, &signed)?;
                (view.now < expires).then_some((id, request))
            });
            Ok(verified.collect())
        })
        .await
    }

    /// `true` for one executor only, since a provider revokes what a code gave if it is redeemed twice.
    pub async fn take_link_request(&self, id: String) -> Result<bool> {
        let sql =
            "UPDATE link_requests SET is_taken = 1, request = '' WHERE id = ?1 AND is_taken = 0";
        self.change_link_requests(move |tx| tx.changes(sql, params![&id])).await
    }

    pub async fn answer_link_request(&self, id: String, answer: LinkAnswer) -> Result<()> {
        self.change_link_requests(move |tx| {
            let signed = tx.sign_for_link(Role::Executor, &id, &answer)?;
            tx.execute("UPDATE link_requests SET answer = ?2 WHERE id = ?1", params![&id, &signed])
        })
        .await
    }

    pub async fn link_answer(&self, id: String) -> Result<Option<LinkAnswer>> {
        self.read(move |view| {
            let sql = "SELECT answer FROM link_requests WHERE id = ?1";
            let signed = view.row(sql, params![&id], Row::optional_text)?.flatten();
            Ok(signed.and_then(|signed| view.verify_for_link(Role::Executor, &id, &signed)))
        })
        .await
    }

    async fn change_link_requests<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.write(Turn::URGENT.locking(Lock::LinkRequests), |tx| {
            tx.lock(|| [Lock::LinkRequests])?;
            job(tx)
        })
        .await
    }
}
