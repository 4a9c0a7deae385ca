//! The tokens of OAuth logins, as an executor has sealed them.
//!
//! Invariant (P7): the seal names connection, person and settings, so a row that is moved does not
//! open. The other columns are only shown, or make executors take turns.

use std::time::Duration;

use writgate_core::{
    audit::{Entry, Event, Subject},
    code::Code,
    digest::Digest,
    keys::Role,
    link::{LoginKey, RemovedLogin},
    names::ConnectionName,
    time::Timestamp,
};

use crate::{
    Lock, Result, Store, StoreError, Turn, Tx, View,
    sql::{Row, params},
};

const COLUMNS: &str = "sealed, settings, account, since, is_refused, leased_until";
const WHOSE: &str = "connection = ?1 AND person = ?2";

pub struct StoredLogin {
    pub sealed: String,
    /// The digest of the connection's settings that it was made under.
    pub settings: Digest,
    /// What the provider calls the account, if it has said.
    pub account: Option<String>,
    pub since: Timestamp,
    /// The provider refused the last refresh.
    pub is_refused: bool,
    /// Until then one executor alone may change it.
    pub leased_until: Timestamp,
}

impl StoredLogin {
    /// The login if it was made under these settings, or else why a new one is needed.
    pub fn under(stored: Option<Self>, settings: Digest) -> Result<Self, &'static str> {
        let stored = stored.ok_or("there is none")?;
        if stored.settings == settings {
            Ok(stored)
        } else {
            Err("the last one was made under other settings")
        }
    }

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            sealed: row.text()?,
            settings: row.parsed()?,
            account: row.optional_text()?,
            since: row.time()?,
            is_refused: row.number::<i64>()? != 0,
            leased_until: row.time()?,
        })
    }
}

/// How an executor ends its lease.
#[derive(Clone)]
pub enum Renewal {
    Sealed(String),
    Refused,
    Unchanged,
}

fn columns(key: &LoginKey) -> (String, String) {
    (key.connection.to_string(), key.person.clone().unwrap_or_default())
}

fn entry(role: Role, event: Event, key: &LoginKey) -> Entry {
    let subject = Subject { person: key.person.clone(), ..Subject::default() };
    Entry::new(role, event, subject).with("connection", &key.connection)
}

impl View<'_> {
    /// The connections whose shared login the provider has refused to refresh.
    pub fn refused_logins(&mut self) -> Result<Vec<ConnectionName>> {
        let sql = "SELECT connection FROM logins WHERE person = '' AND is_refused <> 0 ORDER BY connection";
        self.rows(sql, &[], Row::parsed)
    }
}

impl Store {
    pub async fn login(&self, key: &LoginKey) -> Result<Option<StoredLogin>> {
        let (connection, person) = columns(key);
        let sql = format!("SELECT {COLUMNS} FROM logins WHERE {WHOSE}");
        self.read(move |view| match view.is_latest() {
            true => view.row(&sql, params![&connection, &person], StoredLogin::read),
            false => Ok(None),
        })
        .await
    }

    pub async fn logins(&self) -> Result<Vec<(LoginKey, StoredLogin)>> {
        let sql =
            format!("SELECT connection, person, {COLUMNS} FROM logins ORDER BY connection, person");
        let read = |row: &mut Row| {
            let (connection, person) =
                (row.parsed()?, Some(row.text()?).filter(|it| !it.is_empty()));
            Ok((LoginKey { connection, person }, StoredLogin::read(row)?))
        };
        self.scan(
            move |view| if view.is_latest() { view.rows(&sql, &[], read) } else { Ok(Vec::new()) },
        )
        .await
    }

    /// Takes the place of an earlier one.
    pub async fn put_login(
        &self,
        key: &LoginKey,
        sealed: String,
        settings: Digest,
        account: Option<String>,
    ) -> Result<()> {
        let role = if self.keys().can_sign(Role::Executor) { Role::Executor } else { Role::Gate };
        let entry = entry(role, Event::Linked, key).with("account", &account);
        self.change_login(key, move |tx, connection, person| {
            tx.execute(&format!("DELETE FROM logins WHERE {WHOSE}"), params![connection, person])?;
            tx.execute(
                "INSERT INTO logins (connection, person, sealed, settings, account, since, is_refused, leased_until) \
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6, 0, 0)",
                params![connection, person, &sealed, settings.to_string(), account, tx.now],
            )?;
            tx.audit(&entry).map(drop)
        })
        .await
    }

    pub async fn remove_login(&self, key: &LoginKey, by: &str) -> Result<Option<RemovedLogin>> {
        let entry = entry(self.keys().signer(), Event::Unlinked, key).with("by", by);
        self.change_login(key, move |tx, connection, person| {
            let sql = format!("SELECT sealed, settings FROM logins WHERE {WHOSE}");
            let removed = tx.row(&sql, params![connection, person], |row| {
                // A row with unreadable settings must still be removable. It will not open.
                Ok(RemovedLogin {
                    sealed: row.text()?,
                    settings: row.parsed().unwrap_or([0; 32].into()),
                })
            })?;
            if removed.is_some() {
                let sql = format!("DELETE FROM logins WHERE {WHOSE}");
                tx.execute(&sql, params![connection, person])?;
                tx.audit(&entry)?;
            }
            Ok(removed)
        })
        .await
    }

    /// `false` if the login is no longer `sealed`, or another executor has it.
    pub async fn lease_login(
        &self,
        key: &LoginKey,
        sealed: String,
        time: Duration,
    ) -> Result<bool> {
        self.change_login(key, move |tx, connection, person| {
            let sql = format!(
                "UPDATE logins SET leased_until = ?5 WHERE {WHOSE} AND sealed = ?3 AND leased_until <= ?4"
            );
            tx.changes(&sql, params![connection, person, &sealed, tx.now, tx.now + time])
        })
        .await
    }

    /// Does nothing if the login is no longer `old`, so that a refresh cannot undo an unlinking.
    pub async fn renew_login(&self, key: &LoginKey, old: String, renewal: Renewal) -> Result<()> {
        let mut refusal = entry(self.keys().signer(), Event::RefreshRefused, key);
        refusal.subject.code =
            Some(if key.person.is_some() { Code::NotLinked } else { Code::LoginNeeded });
        self.change_login(key, move |tx, connection, person| {
            let set =
                |what: &str| format!("UPDATE logins SET {what} WHERE {WHOSE} AND sealed = ?3");
            tx.execute(&set("leased_until = 0"), params![connection, person, &old])?;
            match renewal {
                Renewal::Sealed(new) => tx.execute(
                    &set("sealed = ?4, is_refused = 0"),
                    params![connection, person, &old, &new],
                ),
                Renewal::Refused => {
                    let sql = set("is_refused = 1") + " AND is_refused = 0";
                    match tx.changes(&sql, params![connection, person, &old])? {
                        true => tx.audit(&refusal).map(drop),
                        false => Ok(()),
                    }
                }
                Renewal::Unchanged => Ok(()),
            }
        })
        .await
    }

    async fn change_login<T: Send + 'static>(
        &self,
        key: &LoginKey,
        job: impl FnOnce(&mut Tx, &str, &str) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (connection, person) = columns(key);
        let lock = Lock::Login(format!("{connection} {person}"));
        self.write(Turn::URGENT.locking(lock.clone()), move |tx| {
            if !tx.is_latest() {
                let why =
                    "the store is of an earlier release; start this one's `writgate serve` once";
                return Err(StoreError::Invalid(why.into()));
            }
            tx.lock(|| [lock.clone()])?;
            job(tx, &connection, &person)
        })
        .await
    }
}
