//! What the store needs of a database. Statements number their parameters `?1`, `?2`, ….

use std::{borrow::Cow, io, str::FromStr, sync::Arc, time::Duration};

use writgate_core::{
    audit::{AuditId, Head, SignedBlock},
    digest::Digest,
    grant::GrantId,
    names::ProposalId,
    time::Timestamp,
};

use crate::{
    Result, StoreError,
    schema::Version,
    wake::{Notices, Wakers},
};

pub(crate) trait Engine: Send + Sync {
    fn connect(&self) -> Result<Box<dyn Connection>>;

    /// The schema's version when the store was opened.
    fn version(&self) -> Version;

    /// What tells the store from others, where more than one location can lead to it.
    fn identity(&self) -> Option<&str> {
        None
    }

    /// Whether a short read returns without waiting on a network.
    fn is_local(&self) -> bool;

    /// Whether just one other process is known to listen for work, as the other role's does.
    fn has_one_peer(&self) -> bool {
        false
    }

    /// How long anyone waits for their turn.
    fn timeout(&self) -> Duration;

    /// From now on, passes the hints of other processes to `wakers`.
    fn listen(&self, wakers: Arc<Wakers>) -> io::Result<()>;

    /// Removes the copies of deleted rows that the database keeps, as far as a client can. `false`
    /// where a reader still needs some.
    fn drop_old_copies(&self) -> Result<bool> {
        Ok(true)
    }

    /// Erases what an earlier release deleted without overwriting it. It can take long.
    fn clear_unused_space(&self) -> Result<()> {
        Ok(())
    }
}

pub(crate) trait Connection: Send {
    fn begin_read(&mut self) -> Result<()>;

    /// The same where each statement may be a transaction by itself. The first ones may run twice.
    fn begin_statements(&mut self) -> Result<()> {
        self.begin_read()
    }

    /// Returns once no other writer of this store, in any process, has a transaction open.
    fn begin_alone(&mut self) -> Result<Version>;

    /// Begins a transaction that other writers can work beside, if the database allows that. Its
    /// first result fails unless the store has the latest version.
    fn begin_shared(&mut self) -> bool {
        false
    }

    /// Commits a shared transaction, and gives the audit log's last id with its entries.
    fn place_and_commit(&mut self, _: &Ending, _: &Notices) -> Result<AuditId> {
        Err(StoreError::Invalid("this database has no shared transactions".into()))
    }

    /// Returns once the transaction is on disk, and passes the notices on to other processes.
    fn commit(&mut self, notices: &Notices) -> Result<()>;

    fn rollback(&mut self) -> Result<()>;

    /// It need not wait for the database.
    fn end_read(&mut self) -> Result<()> {
        self.rollback()
    }

    /// Whether each statement whose result is needed costs a wait for the network.
    fn has_round_trips(&self) -> bool {
        false
    }

    /// The schema's version as this transaction sees it.
    fn version(&mut self) -> Result<Version>;

    /// Whether another process has the store open.
    fn is_shared(&mut self) -> Result<bool>;

    /// For a change whose result is not needed. Its failure may show only in a later call.
    fn defer(&mut self, sql: &str, params: &[Cell]) -> Result<()> {
        self.execute(sql, params).map(drop)
    }

    /// The same for a plain `INSERT`, `UPDATE` or `DELETE` that touches only the rows which its first
    /// value names, as do all such statements on its table. Many of them can then be sent as one. With
    /// `is_certain` it is sure to change one row, and the transaction fails if it does not.
    fn defer_by_key(&mut self, sql: &'static str, params: &[Cell], is_certain: bool) -> Result<()> {
        let is_one = self.execute(sql, params)? == 1 || !is_certain;
        if is_one {
            Ok(())
        } else {
            Err(StoreError::Unavailable("a row was not as it was read".into()))
        }
    }

    /// Returns how many rows it changed.
    fn execute(&mut self, sql: &str, params: &[Cell]) -> Result<u64>;

    fn query(&mut self, sql: &str, params: &[Cell]) -> Result<Vec<Row>>;

    fn query_all(&mut self, statements: &[Statement]) -> Result<Vec<Vec<Row>>> {
        statements.iter().map(|(sql, params)| self.query(sql, params)).collect()
    }
}

/// What a transaction writes last, since it depends on its place among the commits.
pub(crate) struct Ending {
    pub(crate) seen: Head,
    pub(crate) block: Option<PackedBlock>,
    pub(crate) touched: Vec<u32>,
    /// No change gets a position before this.
    pub(crate) earliest: i64,
    /// For each holder, the items of its row in `changes`.
    pub(crate) news: Vec<(String, Vec<ChangeItem>)>,
}

/// A proposal's id and its mark.
pub(crate) type ChangeItem = [u8; 18];

pub(crate) struct PackedBlock {
    pub(crate) signed: SignedBlock,
    pub(crate) events: String,
    pub(crate) text: Vec<u8>,
}

pub(crate) type Statement = (&'static str, Vec<Cell<'static>>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Cell<'a> {
    Null,
    Integer(i64),
    Text(Cow<'a, str>),
    Bytes(Vec<u8>),
}

impl Cell<'_> {
    pub(crate) fn to_static(&self) -> Cell<'static> {
        match self {
            Self::Null => Cell::Null,
            Self::Integer(number) => Cell::Integer(*number),
            Self::Text(text) => text.to_string().into(),
            Self::Bytes(bytes) => Cell::Bytes(bytes.clone()),
        }
    }
}

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::sql::Cell::from($value)),*] };
}
pub(crate) use params;

macro_rules! cell_from {
    ($($value:ident: $type:ty => $cell:expr,)*) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from($value: $type) -> Self {
                $cell
            }
        }
    )*};
}

cell_from! {
    text: &'a str => Self::Text(text.into()),
    text: &'a String => Self::Text(text.into()),
    text: String => Self::Text(text.into()),
    bytes: Vec<u8> => Self::Bytes(bytes),
    digest: Digest => Self::Bytes(digest.as_bytes().into()),
    id: ProposalId => id.to_string().into(),
    id: GrantId => id.to_string().into(),
    flag: bool => Self::Integer(flag.into()),
    number: i64 => Self::Integer(number),
    number: u32 => Self::Integer(number.into()),
    number: u64 => Self::Integer(number.try_into().unwrap_or(i64::MAX)),
    time: Timestamp => Self::Integer(time.millis()),
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// Gives up its cells from left to right.
#[derive(Clone)]
pub(crate) struct Row(std::vec::IntoIter<Cell<'static>>);

impl PartialEq for Row {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_slice() == other.0.as_slice()
    }
}

fn unexpected() -> StoreError {
    StoreError::Invalid("the store holds a value that Writgate did not write".into())
}

impl Row {
    pub(crate) fn new(cells: Vec<Cell<'static>>) -> Self {
        Self(cells.into_iter())
    }

    pub(crate) fn has_more(&self) -> bool {
        self.0.len() > 0
    }

    pub(crate) fn rest(&mut self) -> Vec<Cell<'static>> {
        self.0.by_ref().collect()
    }

    pub(crate) fn optional_text(&mut self) -> Result<Option<String>> {
        match self.0.next() {
            Some(Cell::Null) => Ok(None),
            Some(Cell::Text(text)) => Ok(Some(text.into_owned())),
            _ => Err(unexpected()),
        }
    }

    pub(crate) fn text(&mut self) -> Result<String> {
        self.optional_text()?.ok_or_else(unexpected)
    }

    pub(crate) fn parsed<T: FromStr>(&mut self) -> Result<T> {
        self.text()?.parse().map_err(|_| unexpected())
    }

    pub(crate) fn number<T: TryFrom<i64>>(&mut self) -> Result<T> {
        match self.0.next() {
            Some(Cell::Integer(number)) => number.try_into().map_err(|_| unexpected()),
            _ => Err(unexpected()),
        }
    }

    pub(crate) fn optional_number<T: TryFrom<i64>>(&mut self) -> Result<Option<T>> {
        if self.0.as_slice().first() == Some(&Cell::Null) {
            return Ok(self.0.next().and(None));
        }
        self.number().map(Some)
    }

    pub(crate) fn optional_bytes(&mut self) -> Result<Option<Vec<u8>>> {
        match self.0.next() {
            Some(Cell::Null) => Ok(None),
            Some(Cell::Bytes(bytes)) => Ok(Some(bytes)),
            _ => Err(unexpected()),
        }
    }

    /// Bytes of another length give one that nothing has, so that the row at fault is named.
    pub(crate) fn digest(&mut self) -> Result<Digest> {
        Ok(<[u8; 32]>::try_from(self.optional_bytes()?.unwrap_or_default())
            .unwrap_or_default()
            .into())
    }

    /// One that is stored as bytes.
    pub(crate) fn id(&mut self) -> Result<ProposalId> {
        let bytes = self.optional_bytes()?.and_then(|bytes| bytes.try_into().ok());
        bytes.map(ProposalId::from_bytes).ok_or_else(unexpected)
    }

    pub(crate) fn time(&mut self) -> Result<Timestamp> {
        self.number().map(Timestamp::from_millis)
    }
}
