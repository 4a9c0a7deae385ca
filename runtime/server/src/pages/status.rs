//! The status page, with pause and resume.

use std::{collections::BTreeSet, time::Duration};

use askama::Template;
use writgate_api::status::{ActionFigures, DayTotals, Figures, Status};
use writgate_core::pause::PauseScope;
use writgate_gate::Refusal;

use super::{
    error::Page,
    flash::Flash,
    frame::{Frame, redirect, redirect_with, render},
    input::{Input, invalid},
    text::{date, rough_duration, with_thousands},
    values::plain,
    visitor::{PostedForm, Visitor},
};

/// The chart's height, and the distance from one day to the next, in its own units.
const CHART_HEIGHT: f64 = 32.0;
const BAR_STEP: usize = 6;

#[derive(Template)]
#[template(path = "status.html")]
struct StatusPage {
    frame: Frame,
    status: Status,
    may_resume: bool,
    /// The narrower pauses that can be set: their kind, and the names.
    scopes: [(&'static str, BTreeSet<String>); 3],
    max_note: usize,
}

/// One day in an action's chart. Its height is that day's escalation rate.
struct Bar {
    x: usize,
    y: f64,
    height: f64,
    is_idle: bool,
    title: String,
}

/// One figure over the days, scaled to its highest.
struct Chart {
    title: &'static str,
    /// In words.
    highest: String,
    bars: Vec<Bar>,
}

impl Chart {
    fn of(
        title: &'static str,
        days: &[DayTotals],
        value: fn(&DayTotals) -> Option<u64>,
        in_words: fn(&u64) -> String,
    ) -> Self {
        let highest = days.iter().filter_map(value).max();
        let bars = days.iter().enumerate().map(|(index, day)| {
            let share = value(day).unwrap_or(0) as f64 / highest.unwrap_or(0).max(1) as f64;
            let height = (share * CHART_HEIGHT).ceil();
            let title = format!(
                "{}: {}",
                date(day.day),
                value(day).as_ref().map_or("none".into(), in_words)
            );
            Bar { x: index * BAR_STEP, y: CHART_HEIGHT - height, height, is_idle: true, title }
        });
        Self {
            title,
            highest: highest.as_ref().map_or("none".into(), in_words),
            bars: bars.collect(),
        }
    }
}

impl StatusPage {
    fn charts(&self, Figures { daily, .. }: &Figures) -> [Chart; 3] {
        let waited = |seconds: &u64| rough_duration(Duration::from_secs(*seconds));
        [
            Chart::of("Proposals", daily, |day| Some(day.proposed), with_thousands),
            Chart::of("Escalations", daily, |day| Some(day.escalated), with_thousands),
            Chart::of("Mean wait for people", daily, |day| day.mean_wait_seconds, waited),
        ]
    }

    fn bars(&self, action: &ActionFigures) -> Vec<Bar> {
        let bars = action.daily.iter().enumerate().map(|(index, day)| {
            let rate = day.escalated as f64 / day.proposed.max(1) as f64;
            let height = (rate * CHART_HEIGHT).ceil();
            let date = date(day.day);
            Bar {
                x: index * BAR_STEP,
                y: CHART_HEIGHT - height,
                height,
                is_idle: day.proposed == 0,
                title: format!(
                    "{date}: {} of {}",
                    with_thousands(&day.escalated),
                    with_thousands(&day.proposed)
                ),
            }
        });
        bars.collect()
    }

    /// Never rounds to 0% or 100%.
    fn percent(&self, part: &u64, rest: u64) -> String {
        let share = *part as f64 * 100.0 / (part + rest).max(1) as f64;
        match share {
            0.0 | 100.0 => format!("{share}%"),
            ..1.0 => "<1%".into(),
            _ => format!("{}%", share.round().min(99.0)),
        }
    }

    fn oldest_age(&self) -> Option<String> {
        let oldest = self.status.pending.oldest.as_ref()?;
        Some(rough_duration(Duration::from_secs(oldest.age_seconds)))
    }

    /// Whether this option was selected in the form that was just refused.
    fn was_chosen(&self, kind: &str, name: &str) -> bool {
        self.frame.flash.field("scope").split_once(':') == Some((kind, name))
    }

    fn scope_field(&self, scope: &PauseScope) -> String {
        scope.kind_and_name().map(|(kind, name)| format!("{kind}:{name}")).unwrap_or_default()
    }
}

fn scope_of(form: &Input) -> Result<PauseScope, Refusal> {
    let Some(field) = form.given("scope") else { return Ok(PauseScope::Everything) };
    let scope = match field.split_once(':') {
        Some(("agent", name)) => name.parse().map(PauseScope::Agent),
        Some(("action", name)) => name.parse().map(PauseScope::Action),
        Some(("connection", name)) => name.parse().map(PauseScope::Connection),
        _ => return Err(invalid("scope", "write it like agent:NAME, or leave it empty")),
    };
    scope.map_err(|why| invalid("scope", why))
}

pub(super) async fn show(visitor: Visitor) -> Page {
    let (Visitor { gate, person, .. }, setup) = (&visitor, visitor.gate.setup());
    let (status, mut scopes) = (gate.status(person).await?, setup.pausable());
    if !setup.access.knows_names(person) {
        for (kind, names) in &mut scopes {
            names.retain(|name| *kind == "agent" && status.pending.by_agent.contains_key(name));
        }
    }
    render(&StatusPage {
        status,
        frame: visitor.frame().await?,
        may_resume: setup.access.may_resume(person),
        scopes,
        max_note: setup.caps.reason_chars,
    })
}

pub(super) async fn pause(PostedForm(visitor, form): PostedForm) -> Page {
    let pause = visitor.gate.pause(&visitor.person, scope_of(&form)?, form.given("reason")).await?;
    if pause.repeats.is_empty() {
        return Ok(redirect(&visitor.gate, "/status"));
    }
    let notice = format!(
        "{} had already paused {}. Your pause was added to that one.",
        pause.by, pause.scope
    );
    Ok(redirect_with(&visitor.gate, Flash::notice("/status", notice)))
}

pub(super) async fn resume(PostedForm(visitor, form): PostedForm) -> Page {
    // Not before the page is shown, as for an approval: it must offer a pause while the provider is down.
    if visitor.must_sign_on_again() {
        let notice =
            "Nothing was resumed yet: your login had to be checked again. Resume once more.";
        let mut response = visitor.to_provider("/status");
        response.extensions_mut().insert(Flash::warning("/status", notice.into()));
        return Ok(response);
    }
    visitor
        .gate
        .resume(&visitor.person, scope_of(&form)?, Some(form.required("audit_id")?))
        .await?;
    Ok(redirect(&visitor.gate, "/status"))
}
