//! Finds what a channel has to tell, and puts it into words.

use std::{collections::HashSet, time::Duration};

use serde::Deserialize;
use writgate_core::{
    audit::{AuditId, Event},
    code::Code,
    pause::PauseScope,
    proposal::{Kind, Proposal, Stage, State},
    text::counted,
    time::{Period, Timestamp},
};
use writgate_store::{AuditRecord, Result, Snapshot, View};

use crate::{
    Channel,
    message::{Gathered, Notice, Topic, inert},
};

const SUMMARY_BYTES: usize = 300;
const DETAIL_BYTES: usize = 200;

/// The notices of the entries in that range of the log that were made at `since` or later.
pub(crate) fn entries(
    view: &mut View,
    channel: &Channel,
    range: (AuditId, AuditId),
    since: Timestamp,
) -> Result<Gathered> {
    let mut gathered = Gathered::default();
    if range.0 >= range.1 {
        return Ok(gathered);
    }
    let events: Vec<_> = channel.topics.iter().flat_map(|topic| topic.events()).copied().collect();
    view.visit_entries(&events, range, |view, record| {
        if record.link.at >= since {
            gathered.extend(notice_of(view, channel, &record)?.map(|notice| notice.at(&record)));
        }
        Ok(())
    })?;
    if channel.topics.contains(&Topic::UnknownAction) {
        let mut told = HashSet::new();
        let refusals = view.latest_refusals(Code::UnknownAction, range)?;
        let distinct = refusals.iter().filter(|AuditRecord { link, .. }| {
            link.at >= since && told.insert((&link.subject.agent, &link.subject.action))
        });
        gathered.extend(distinct.map(|record| unknown_action(channel, record).at(record)));
    }
    Ok(gathered)
}

/// Due when the oldest pending proposal passes the channel's age, and again whenever its age has doubled.
pub(crate) fn reminder(
    view: &mut View,
    channel: &Channel,
    reminded_at: Timestamp,
) -> Result<Option<Notice>> {
    let (now, after) = (view.now(), channel.overdue_after);
    if !channel.topics.contains(&Topic::Overdue) || now.since(reminded_at) < after {
        return Ok(None);
    }
    let oldest = view.oldest_pending(&channel.audience, |action| channel.covers(action))?;
    Ok(oldest.and_then(|oldest| {
        let age = now.since(oldest.record().created_at);
        (age >= after && now.since(reminded_at) >= age / 2).then(|| {
            let headline = format!("Still waiting after {}", rounded(age));
            about(channel, &oldest, Topic::Overdue, &headline, why_escalated(&oldest))
        })
    }))
}

fn rounded(age: Duration) -> Period {
    let seconds = age.as_secs();
    Period::seconds(if seconds < 60 { seconds } else { seconds / 60 * 60 })
}

fn notice_of(view: &mut View, channel: &Channel, record: &AuditRecord) -> Result<Option<Notice>> {
    let AuditRecord { link, detail, .. } = record;
    let said = |name| {
        detail.get(name).and_then(|text| text.as_str()).map(|text| inert(text, DETAIL_BYTES))
    };
    let status = |topic, title: String, lines: Vec<String>| {
        Notice::new(topic, title, lines, channel.pages.status())
    };
    Ok(match link.event {
        Event::Paused | Event::Resumed => {
            let scope = detail.get("scope").and_then(|scope| PauseScope::deserialize(scope).ok());
            let (topic, verb) = if link.event == Event::Paused {
                (Topic::Paused, "Paused")
            } else {
                (Topic::Resumed, "Resumed")
            };
            let by = link
                .subject
                .person
                .as_ref()
                .map(|person| format!("By {}", inert(person, DETAIL_BYTES)));
            let lines =
                by.into_iter().chain(said("reason").map(|reason| format!("Reason: {reason}")));
            scope.map(|scope| status(topic, format!("{verb}: {scope}"), lines.collect()))
        }
        Event::Tampered => link.subject.proposal_id.map(|id| {
            let lines = vec![format!(
                "The stored proposal {id} is not what Writgate signed, and will not run."
            )];
            Notice {
                proposal_id: Some(id),
                ..status(Topic::Tampered, "The store was tampered with".into(), lines)
            }
        }),
        _ => {
            let Some(id) = link.subject.proposal_id else { return Ok(None) };
            let proposal =
                view.load_if_trusted(id)?.filter(|proposal| channel.audience.includes(proposal));
            let Some(proposal) = proposal else { return Ok(None) };
            if !is_covered(view, channel, &proposal)? {
                return Ok(None);
            }
            if link.event == Event::EndedLate {
                return Ok(if_finding_is_wrong(channel, &proposal, record));
            }
            if !Topic::Outcome.events().contains(&link.event) {
                return if_still_open(view, channel, &proposal, record);
            }
            let hears = |topic| channel.topics.contains(&topic);
            let partly_done = if_partly_done(view, channel, &proposal, record)?;
            partly_done
                .filter(|_| hears(Topic::Unconfirmed))
                .or_else(|| outcome(channel, &proposal, record).filter(|_| hears(Topic::Outcome)))
        }
    })
}

/// A channel for some actions hears of a pending batch that has any of them.
fn is_covered(view: &mut View, channel: &Channel, proposal: &Proposal) -> Result<bool> {
    let place =
        proposal.intent().batch.filter(|_| matches!(proposal.stage(), Stage::Pending { .. }));
    let mut is_covered = channel.covers(&proposal.intent().action);
    for id in place.into_iter().flat_map(|it| (1..it.steps).map(move |index| it.id.step(index))) {
        is_covered = is_covered
            || view.load_if_trusted(id)?.is_some_and(|step| channel.covers(&step.intent().action));
    }
    Ok(is_covered)
}

/// `None` for a read that nobody was asked about, and for a finding that was corrected since.
fn outcome(channel: &Channel, proposal: &Proposal, record: &AuditRecord) -> Option<Notice> {
    let asked = proposal.record();
    let is_plain_read = asked.kind == Kind::Read && asked.escalations.is_empty();
    // The step that has ended a batch tells of it, and the first of a denial of the whole.
    let is_echo = proposal.code() == Code::BatchEnded
        || proposal.intent().batch.is_some_and(|place| place.index > 0)
            && matches!(proposal.code(), Code::DeniedByPerson | Code::Withdrawn | Code::Expired);
    if is_plain_read || is_echo || proposal.audit_id() != Some(record.link.id) {
        return None;
    }
    let message = || inert(&proposal.message(), SUMMARY_BYTES);
    let (headline, what) = match proposal.stage() {
        Stage::Executed { .. } => ("Executed", "A read of the target shows it.".into()),
        Stage::Accepted { .. } => {
            ("Accepted", "The target took it, and no read can show more.".into())
        }
        Stage::Denied(_) => ("Denied", message()),
        Stage::Failed { .. } => ("Failed", message()),
        Stage::Unconfirmed(_) => ("Resolved by a person", message()),
        _ => return None,
    };
    let notice = about(channel, proposal, Topic::Outcome, headline, what);
    Some(Notice { state: Some(proposal.state()), code: Some(proposal.code()), ..notice })
}

/// For the first step that is denied or fails after earlier ones were, or may have been, carried out.
fn if_partly_done(
    view: &mut View,
    channel: &Channel,
    step: &Proposal,
    record: &AuditRecord,
) -> Result<Option<Notice>> {
    let has_ended = |step: &Proposal| matches!(step.state(), State::Denied | State::Failed);
    let is_its_end = has_ended(step) && step.audit_id() == Some(record.link.id);
    let Some(place) = step.intent().batch.filter(|place| is_its_end && place.index > 0) else {
        return Ok(None);
    };
    let before = view.load_if_trusted(place.id.step(place.index - 1))?;
    if !before.is_some_and(|it| it.spent_at().is_some() && !has_ended(&it)) {
        return Ok(None);
    }
    let url = channel.pages.of(place.id.into());
    if step.code() != Code::BatchEnded {
        let why = format!(
            "It ended at step {} of {}, and the steps before that stay done. Of that step: {}",
            place.index + 1,
            place.steps,
            inert(&step.message(), DETAIL_BYTES)
        );
        let notice = about(channel, step, Topic::Unconfirmed, "A batch is partly done", why);
        return Ok(Some(Notice { url, ..notice }));
    }
    // Another step has ended it, so this one's action and summary would mislead.
    Ok((view as &mut dyn Snapshot).load_batch(place.id)?.map(|batch| Notice {
        title: format!("A batch by {} has ended early", step.intent().agent.name),
        lines: vec![inert(&batch.tally(), SUMMARY_BYTES)],
        url,
        ..about(channel, step, Topic::Unconfirmed, "", String::new())
    }))
}

/// For a run that has ended against a person's finding.
fn if_finding_is_wrong(
    channel: &Channel,
    proposal: &Proposal,
    record: &AuditRecord,
) -> Option<Notice> {
    let (finding, run_ended) = proposal.finding_before(record)?;
    let why = finding.contradiction_by(run_ended, &inert(&finding.person, DETAIL_BYTES))?;
    Some(about(channel, proposal, Topic::Unconfirmed, "A finding is contradicted", why))
}

/// `None` if the proposal was decided or resolved since the entry, so that nobody is called in vain.
fn if_still_open(
    view: &mut View,
    channel: &Channel,
    proposal: &Proposal,
    record: &AuditRecord,
) -> Result<Option<Notice>> {
    let mut ids_of = |event| -> Result<Vec<AuditId>> {
        let timeline = view.timeline(proposal)?.into_iter().map(|each| each.link);
        Ok(timeline.filter(|link| link.event == event).map(|link| link.id).collect())
    };
    let this = Some(&record.link.id);
    Ok(match (record.link.event, proposal.stage()) {
        _ if proposal.finding().is_some() => None,
        // A proposal is escalated again when its grant expires. Notify only of the latest time.
        (Event::Escalated, Stage::Pending { .. }) if ids_of(Event::Escalated)?.last() == this => {
            Some(about(
                channel,
                proposal,
                Topic::Pending,
                "Approval needed",
                why_escalated(proposal),
            ))
        }
        // Every reread that sees something new leaves an entry. Notify only of the first.
        (Event::Unconfirmed, Stage::Unconfirmed(doubt))
            if ids_of(Event::Unconfirmed)?.first() == this =>
        {
            let is_halt = proposal.record().kind == Kind::Halt;
            let advice = if is_halt { "a halt is safe to repeat" } else { "do not repeat it" };
            let why = format!(
                "It may have happened; {advice}. {}",
                inert(&doubt.cause.message, DETAIL_BYTES)
            );
            Some(about(channel, proposal, Topic::Unconfirmed, "Unconfirmed", why))
        }
        _ => None,
    })
}

/// The agent's reason is left to the page, which can mark it as untrusted.
fn about(
    channel: &Channel,
    proposal: &Proposal,
    topic: Topic,
    headline: &str,
    why: String,
) -> Notice {
    let intent = proposal.intent();
    let mut title = format!("{headline}: {} by {}", intent.action, intent.agent.name);
    let mut summary = intent.plan.as_ref().map(|plan| inert(&plan.summary, SUMMARY_BYTES));
    let mut url = channel.pages.of(proposal.id().into());
    // People are asked once, about the whole.
    if let Some(place) = intent.batch.filter(|_| matches!(topic, Topic::Pending | Topic::Overdue)) {
        title = format!(
            "{headline}: a batch of {} by {}",
            counted(place.steps, "step"),
            intent.agent.name
        );
        summary = summary.map(|first| format!("Its first step: {first}"));
        url = channel.pages.of(place.id.into());
    }
    Notice {
        proposal_id: Some(proposal.id()),
        agent: Some(intent.agent.name.clone()),
        action: Some(intent.action.clone()),
        ..Notice::new(topic, title, summary.into_iter().chain([why]).collect(), url)
    }
}

fn why_escalated(proposal: &Proposal) -> String {
    let reasons = proposal.record().escalations.iter().map(|each| {
        let reason = each.reason.trim_end_matches('.');
        match (&each.group, each.quorum) {
            (None, 0 | 1) => reason.to_owned(),
            (Some(group), 0 | 1) => format!("{reason} ({group})"),
            (None, quorum) => format!("{reason} ({quorum} people)"),
            (Some(group), quorum) => format!("{reason} ({quorum} of {group})"),
        }
    });
    format!("Why: {}", inert(&reasons.collect::<Vec<_>>().join("; "), DETAIL_BYTES))
}

fn unknown_action(channel: &Channel, AuditRecord { link, .. }: &AuditRecord) -> Notice {
    let agent = link.subject.agent.as_deref().unwrap_or("An agent");
    let asked = inert(link.subject.action.as_deref().unwrap_or_default(), DETAIL_BYTES);
    let lines = vec![format!("It asked for: {asked}"), "Nothing was done.".into()];
    let title = format!("{agent} asked for an action that it does not have");
    Notice {
        agent: link.subject.agent.clone(),
        ..Notice::new(Topic::UnknownAction, title, lines, channel.pages.status())
    }
}
