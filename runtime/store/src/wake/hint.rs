//! What one process tells the others after a commit, as a line of text.
//!
//! Invariant (P7): a hint only makes its hearer look at the store. Nothing in it is believed.

use writgate_core::{
    lifecycle::Queue,
    names::{AgentName, ProposalId},
    proposal::{Proposal, Stage},
};

use super::{Handover, Notices};
use crate::Result;

/// What stands between a handover's id and its tag.
const QUEUES: [(char, Queue); 3] =
    [('?', Queue::Inspecting), ('<', Queue::Inspected), ('>', Queue::Approved)];

/// A name that no other process has.
pub(crate) fn new_sender() -> Result<String> {
    Ok(format!("{:016x}", getrandom::u64()?))
}

/// Says roughly whose proposals have changed, so that a busy agent wakes few others. Each bit
/// stands for the agents whose names hash to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AgentSlots(u32);

impl AgentSlots {
    pub(crate) const COUNT: usize = u32::BITS as usize;

    pub(crate) fn of(proposals: &[Proposal]) -> Self {
        let slots = proposals.iter().map(|each| Self::slot_of(&each.intent().agent.name));
        Self(slots.fold(0, |bits, slot| bits | 1 << slot))
    }

    /// The same in every process, which the standard library's hashers do not promise.
    pub(crate) fn slot_of(agent: &AgentName) -> usize {
        agent.bytes().fold(0, |slot, byte| (slot * 37 + usize::from(byte)) % Self::COUNT)
    }

    pub(crate) fn has(self, slot: usize) -> bool {
        self.0 >> slot & 1 == 1
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Hint<'a> {
    pub(crate) sender: &'a str,
    pub(crate) work_for_gate: bool,
    pub(crate) work_for_executor: bool,
    pub(crate) audit_grew: bool,
    pub(crate) agents: AgentSlots,
    /// Each with its new revision, and whether it is no longer under way.
    pub(crate) saved: Vec<(ProposalId, u32, bool)>,
    pub(crate) handed: Vec<Handover>,
}

impl<'a> Hint<'a> {
    /// Whatever makes no sense is left out.
    pub(crate) fn parse(line: &'a str) -> Self {
        let mut words = line.split_ascii_whitespace();
        let (sender, flags) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let (flags, agents) = flags.split_once('+').unwrap_or((flags, ""));
        let handed = words.clone().filter_map(|word| {
            let ((id, tag), queue) =
                QUEUES.iter().find_map(|(sign, queue)| Some((word.split_once(*sign)?, *queue)))?;
            Some(Handover { id: id.parse().ok()?, queue, tag: u32::from_str_radix(tag, 16).ok()? })
        });
        let saved = words.filter_map(|word| {
            let (id, revision) = word.split_once([':', '='])?;
            Some((id.parse().ok()?, revision.parse().ok()?, word.contains('=')))
        });
        Self {
            sender,
            work_for_gate: flags.contains('g'),
            work_for_executor: flags.contains('e'),
            audit_grew: flags.contains('a'),
            agents: AgentSlots(u32::from_str_radix(agents, 16).unwrap_or_default()),
            saved: saved.collect(),
            handed: handed.collect(),
        }
    }
}

impl Notices {
    /// No line where there is nothing to tell.
    pub(crate) fn hints(&self, sender: &str, max_bytes: usize) -> Vec<String> {
        let flags =
            [(self.work_for_gate, 'g'), (self.work_for_executor, 'e'), (self.audit_grew, 'a')];
        let flags: String =
            flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).collect();
        let head = format!("{sender} -{flags}+{:x}", AgentSlots::of(&self.saved).0);
        // Nobody who follows a proposal can tell that stage from the one before.
        let saved = self.saved.iter().filter(|it| !matches!(it.stage(), Stage::Inspected { .. }));
        let saved = saved.map(|proposal| {
            let separator = if proposal.state().is_under_way() { ':' } else { '=' };
            format!(" {}{separator}{}", proposal.id(), proposal.revision())
        });
        let handed = self.handed.iter().filter_map(|Handover { id, queue, tag }| {
            let (sign, _) = QUEUES.iter().find(|(_, its)| its == queue)?;
            Some(format!(" {id}{sign}{tag:x}"))
        });
        let (mut lines, mut line) = (Vec::new(), head.clone());
        for word in saved.chain(handed) {
            if line.len() + word.len() >= max_bytes {
                lines.push(std::mem::replace(&mut line, head.clone()) + "\n");
            }
            line += &word;
        }
        if line != head || !flags.is_empty() {
            lines.push(line + "\n");
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use writgate_core::proposal::{Kind, samples::approved};

    use super::*;

    #[test]
    fn news_of_any_size_arrives_whole_in_lines_that_fit() {
        let sender = new_sender().unwrap();
        assert!(Notices::default().hints(&sender, 512).is_empty());
        for count in [0, 1, 10, 11, 35] {
            let saved = Vec::from_iter((0..count).map(|_| approved(Kind::Halt, json!({}), &["a"])));
            let handed = saved.iter().zip(QUEUES.iter().cycle());
            let handed = handed
                .map(|(it, &(_, queue))| Handover { id: it.id(), queue, tag: u32::MAX })
                .collect();
            let notices = Notices { saved, handed, work_for_executor: true, ..Notices::default() };
            let lines = notices.hints(&sender, 512);
            assert!(lines.iter().all(|line| line.len() <= 512));
            let hints: Vec<_> = lines.iter().map(|line| Hint::parse(line)).collect();
            let first = &hints[0];
            assert_eq!(
                (first.sender, first.work_for_gate, first.work_for_executor),
                (&*sender, false, true)
            );
            assert_eq!(first.agents, AgentSlots::of(&notices.saved));
            let heard = hints.iter().flat_map(|hint| hint.saved.iter().map(|(id, ..)| *id));
            assert!(heard.eq(notices.saved.iter().map(|proposal| proposal.id())));
            assert!(hints.iter().flat_map(|hint| &hint.handed).eq(&notices.handed));
        }
    }
}
