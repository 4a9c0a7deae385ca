//! The page of what runs now.

use askama::Template;
use writgate_api::{in_force::InForce, status::Stop};
use writgate_core::{code::Code, digest::Digest};
use writgate_gate::{Cause, Refusal};

use super::{
    error::Page,
    frame::{Frame, render},
    visitor::Visitor,
};

#[derive(Template)]
#[template(path = "in_force.html")]
struct InForcePage {
    frame: Frame,
    all: InForce,
    faults: Vec<Stop>,
}

impl InForcePage {
    fn short(&self, digest: &Digest) -> String {
        digest.abbreviated()
    }
}

pub(super) async fn show(visitor: Visitor) -> Page {
    let status = visitor.gate.status(&visitor.person).await?;
    let all = status.in_force.ok_or_else(|| {
        let message = "Only auditors and operators see what is in force.";
        Refusal::new(Cause::Forbidden, Code::NotAnOperator, message)
    })?;
    render(&InForcePage { frame: visitor.frame().await?, all, faults: status.faults })
}
