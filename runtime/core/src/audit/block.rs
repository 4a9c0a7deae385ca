//! The entries of one commit, which each role signs once.
//!
//! A block's text is a line with its [`Header`], and a line for each entry: the heading, a tab, and
//! the detail or, once that is erased, its hash. What is signed is the header, with the root of a
//! tree over the entries.
//!
//! Invariant (P8): the header names the log's end as its writer saw it, and so vouches for all up to
//! there. Only commits that were under way at the same time can stand between that and the block.

use serde::{Deserialize, Serialize};

use super::{
    AuditId, Commit, Entry, Erasure, Event, Head, Heading, Link, LinkError, Logged, Record, Salt,
    names_one_of, tree, unsalted,
};
use crate::{
    digest::Digest,
    keys::{Keyring, Role, SignatureError},
    time::Timestamp,
};

const VERSION: u32 = 2;
const PURPOSE: &str = "audit block";
const ROLES: [Role; 2] = [Role::Gate, Role::Executor];

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    version: u32,
    pub after: Head,
    entries: u64,
    /// Where others could write meanwhile: the process, and its transaction. Without it the block
    /// follows `after` at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<(u64, Commit)>,
}

impl Header {
    fn parse(text: &str) -> Result<Self, LinkError> {
        let header: Self = serde_json::from_str(text)?;
        if header.version == VERSION { Ok(header) } else { Err(LinkError::Version(header.version)) }
    }

    fn logged(&self, index: u64) -> Logged {
        match &self.shared {
            Some((_, commit)) => Logged::InCommit(commit.clone(), index),
            None => Logged::At(self.after.id.saturating_add(index).saturating_add(1)),
        }
    }
}

fn signed_digest(header: &str, root: Option<Digest>) -> Digest {
    Digest::of_parts(&[header.as_bytes(), root.as_ref().map_or(&[], |root| root.as_bytes())])
}

/// The hash of an entry in its place. PostgreSQL works it out too, in `end_commit`.
fn chained(previous: Digest, digest: Digest, id: AuditId) -> Digest {
    Digest::of([&previous.as_bytes()[..], digest.as_bytes(), &id.to_be_bytes()].concat())
}

/// One entry's part of a block's text.
#[derive(Clone, Copy)]
struct Line<'a> {
    heading: &'a str,
    detail: &'a str,
}

impl<'a> Line<'a> {
    fn of(text: &'a str) -> Self {
        let (heading, detail) = text.split_once('\t').unwrap_or((text, ""));
        Self { heading, detail }
    }

    /// The hash that stands in place of an erased detail.
    fn erased(self) -> Option<Digest> {
        self.detail.parse().ok()
    }

    fn detail(self) -> Option<&'a str> {
        Some(self.detail).filter(|detail| !detail.is_empty() && self.erased().is_none())
    }

    fn detail_hash(self) -> Option<Digest> {
        self.detail().map(Digest::of).or(self.erased())
    }

    fn leaf(self) -> Digest {
        let detail = self.detail_hash();
        let detail = detail.as_ref().map_or(&[][..], |hash| hash.as_bytes());
        Digest::of_parts(&[b"leaf", self.heading.as_bytes(), detail])
    }
}

/// The block that a transaction is writing.
pub struct Draft {
    header: Header,
    lines: String,
    leaves: Vec<Digest>,
    has_role: [bool; 2],
}

/// All of a block but its place.
pub struct SignedBlock {
    pub header: Header,
    pub text: String,
    /// The gate's and the executor's, with a space between. A role without an entry gives none.
    pub signatures: String,
    pub digest: Digest,
}

impl Draft {
    pub fn new(after: Head, shared: Option<(u64, Commit)>) -> Self {
        let header = Header { version: VERSION, after, entries: 0, shared };
        Self { header, lines: String::new(), leaves: Vec::new(), has_role: [false; 2] }
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// What the next entry will be known by.
    pub fn next(&self) -> Logged {
        self.header.logged(self.header.entries)
    }

    /// The id of its last entry is at least this.
    pub fn end_at_least(&self) -> AuditId {
        self.header.after.id + self.header.entries
    }

    pub fn add(
        &mut self,
        entry: &Entry,
        at: Timestamp,
        salt: Salt,
        keys: &Keyring,
    ) -> Result<Logged, LinkError> {
        // Now, so that only the job which lacks the key fails.
        if !keys.can_sign(entry.role) {
            return Err(SignatureError::NoSigningKey(entry.role).into());
        }
        let heading = serde_json::to_string(&entry.heading(at))?;
        let (detail, logged) = (entry.salted_detail(salt)?.unwrap_or_default(), self.next());
        self.leaves.push(Line { heading: &heading, detail: &detail }.leaf());
        self.lines.extend(["\n", &heading, "\t", &detail]);
        self.has_role[entry.role as usize] = true;
        self.header.entries += 1;
        Ok(logged)
    }

    /// `None` where it has no entry.
    pub fn sign(self, keys: &Keyring) -> Result<Option<SignedBlock>, LinkError> {
        if self.leaves.is_empty() {
            return Ok(None);
        }
        let header = serde_json::to_string(&self.header)?;
        let (digest, mut signatures) =
            (signed_digest(&header, tree::root(&self.leaves)), <[String; 2]>::default());
        for role in ROLES.into_iter().filter(|role| self.has_role[*role as usize]) {
            signatures[role as usize] = keys.sign(role, PURPOSE, &[digest.as_bytes()])?.to_string();
        }
        let (text, signatures) = (header + &self.lines, signatures.join(" "));
        Ok(Some(SignedBlock { header: self.header, text, signatures, digest }))
    }
}

impl SignedBlock {
    pub fn entries(&self) -> u64 {
        self.header.entries
    }

    /// The log's end, once this block is put after `end`.
    pub fn end_after(&self, end: Head) -> Head {
        let id = end.id + self.entries();
        Head { id, hash: chained(end.hash, self.digest, id) }
    }
}

/// As the store holds it, not yet checked.
#[derive(Clone, Debug)]
pub struct Block {
    pub first_id: AuditId,
    /// The hash of the entry before its first.
    pub previous: Digest,
    pub end: Head,
    pub signatures: String,
    pub text: String,
}

/// A block that a role has signed.
pub(super) struct AuthenticBlock {
    pub(super) block: Block,
    pub(super) header: Header,
    /// Where each entry's line stands in the text.
    lines: Vec<std::ops::Range<usize>>,
    leaves: Vec<Digest>,
    digest: Digest,
    signatures: [Result<String, SignatureError>; 2],
}

impl Block {
    fn header_text(&self) -> &str {
        self.text.split('\n').next().unwrap_or_default()
    }

    pub(super) fn authenticate(self, keys: &Keyring) -> Result<AuthenticBlock, LinkError> {
        let header = Header::parse(self.header_text())?;
        let mut end = self.header_text().len();
        let lines = self.text.split('\n').skip(1).map(|line| {
            end += 1 + line.len();
            (end - line.len()..end, Line::of(line).leaf())
        });
        let (lines, leaves): (Vec<_>, Vec<_>) = lines.unzip();
        let digest = signed_digest(self.header_text(), tree::root(&leaves));
        let (gate, executor) = self.signatures.split_once(' ').unwrap_or_default();
        let signatures = ROLES.map(|role| -> Result<_, SignatureError> {
            let text = [gate, executor][role as usize];
            keys.verify_record(role, PURPOSE, &[digest.as_bytes()], &text.parse()?)?;
            Ok(text.to_owned())
        });
        if let [Err(of_gate), Err(of_executor)] = &signatures {
            return Err(if gate.is_empty() { of_executor } else { of_gate }.clone().into());
        }
        let before = Head { id: self.first_id.saturating_sub(1), hash: self.previous };
        let is_in_place = self.first_id > header.after.id
            && (header.shared.is_some() || before == header.after)
            && before.id.checked_add(header.entries) == Some(self.end.id)
            && self.end.hash == chained(self.previous, digest, self.end.id);
        let block = AuthenticBlock { block: self, header, lines, leaves, digest, signatures };
        if is_in_place { Ok(block) } else { Err(LinkError::OutOfPlace) }
    }

    pub(super) fn headings(&self) -> impl Iterator<Item = (AuditId, &str)> {
        (self.first_id..).zip(self.text.split('\n').skip(1).map(|line| Line::of(line).heading))
    }

    /// Its text without the details up to that entry. It needs no key, and leaves the signatures good.
    pub fn text_erased_through(&self, through: AuditId) -> String {
        let mut text = self.header_text().to_owned();
        for (line, id) in self.text.split('\n').skip(1).map(Line::of).zip(self.first_id..) {
            let hash = line.detail().filter(|_| id <= through).map(|it| Digest::of(it).to_string());
            text.extend(["\n", line.heading, "\t", hash.as_deref().unwrap_or(line.detail)]);
        }
        text
    }
}

impl AuthenticBlock {
    fn line(&self, id: AuditId) -> Option<(usize, Line<'_>)> {
        let index = usize::try_from(id.checked_sub(self.block.first_id)?).ok()?;
        Some((index, Line::of(self.block.text.get(self.lines.get(index)?.clone())?)))
    }

    pub(super) fn event_is_among(&self, id: AuditId, events: &[Event]) -> bool {
        self.line(id).is_some_and(|(_, line)| names_one_of(line.heading, events))
    }

    /// One role's signature says nothing for the other's entries.
    fn heading(&self, line: Line) -> Result<(Heading, String), LinkError> {
        let heading: Heading = serde_json::from_str(line.heading)?;
        let signature = self.signatures[heading.role as usize].clone()?;
        Ok((heading, signature))
    }

    pub(super) fn record(&self, id: AuditId, erasure: Erasure) -> Result<Record, LinkError> {
        let (index, line) = self.line(id).ok_or(LinkError::Missing)?;
        let ((heading, signature), erased) = (self.heading(line)?, line.erased().is_some());
        if erased && id > erasure.through() {
            return Err(LinkError::Detail);
        }
        let hash_of = |id| chained(self.block.previous, self.digest, id);
        let previous = if index == 0 { self.block.previous } else { hash_of(id - 1) };
        let link =
            Link { version: VERSION, id, heading, detail_hash: line.detail_hash(), previous };
        Ok(Record { link, hash: hash_of(id), signature, detail: unsalted(line.detail())?, erased })
    }

    pub(super) fn excerpt(&self, id: AuditId) -> Result<Excerpt, LinkError> {
        let (index, line) = self.line(id).ok_or(LinkError::Missing)?;
        Ok(Excerpt {
            header: self.block.header_text().into(),
            index: index as u64,
            heading: line.heading.into(),
            detail: line.detail.into(),
            path: tree::path(&self.leaves, index),
            signature: self.heading(line)?.1,
        })
    }
}

/// One entry of a block, with only hashes of the others.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Excerpt {
    header: String,
    index: u64,
    heading: String,
    detail: String,
    path: Vec<Digest>,
    pub(super) signature: String,
}

impl Excerpt {
    pub(super) fn is_erased(&self) -> bool {
        Line { heading: &self.heading, detail: &self.detail }.erased().is_some()
    }

    /// Gives its heading, its detail unless that is erased, and what its proposal knows it by.
    pub(super) fn verify(
        &self,
        keys: &Keyring,
    ) -> Result<(Heading, Option<&str>, Logged), LinkError> {
        let (header, line) =
            (Header::parse(&self.header)?, Line { heading: &self.heading, detail: &self.detail });
        let heading: Heading = serde_json::from_str(line.heading)?;
        let root = tree::root_by(line.leaf(), self.index, header.entries, &self.path);
        let digest = signed_digest(&self.header, Some(root.ok_or(LinkError::OutOfPlace)?));
        keys.verify_record(heading.role, PURPOSE, &[digest.as_bytes()], &self.signature.parse()?)?;
        Ok((heading, line.detail(), header.logged(self.index)))
    }
}
