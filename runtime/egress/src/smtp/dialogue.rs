//! Hands one mail to a server, and says what became of it.
//!
//! Invariant (P4): a server takes a mail only with the end of its data, and for all its recipients
//! or none. Until that end leaves, the mail is refused if the server says so, and otherwise not
//! sent. Only a lost answer to the end leaves its fate unknown.

use std::iter;

use lettre::{
    address::{Address, Envelope},
    transport::smtp::{
        Error,
        client::AsyncSmtpConnection,
        commands::{Data, Rcpt},
        response::{Response, Severity},
    },
};
use writgate_core::{plan::Fate, text::root_cause, value::Failure};
use writgate_tls::smtp::mail_from;

use super::Smtp;
use crate::{Check, deadline::timeout, failures, scrub::Scrubber};

pub(super) struct Dialogue<'a> {
    pub(super) smtp: &'a Smtp,
    pub(super) session: AsyncSmtpConnection,
    pub(super) scrubber: Scrubber,
}

/// Why a step did not get the answer that it needs.
enum StepError {
    Refused(Failure),
    Unanswered(Failure),
}

impl StepError {
    /// Adds the recipient to a refusal, since the server's own words may not name it.
    fn naming(self, recipient: Option<&Address>) -> Self {
        match (self, recipient) {
            (Self::Refused(why), Some(address)) => Self::Refused(Failure {
                message: format!(
                    "{}; that was for {address}, and nobody got the mail",
                    why.message
                ),
                ..why
            }),
            (error, _) => error,
        }
    }

    fn before_end_of_data(self) -> Fate {
        match self {
            Self::Refused(why) => Fate::Refused(why),
            Self::Unanswered(why) => Fate::NotSent(Failure {
                message: format!("{}; the mail was not handed over", why.message),
                ..why
            }),
        }
    }
}

impl Dialogue<'_> {
    pub(super) async fn hand_over(
        &mut self,
        envelope: &Envelope,
        data: &[u8],
        last_check: impl Check,
    ) -> Result<(), Fate> {
        let whole = self.smtp.timeouts.whole;
        let mut last_named = None;
        let answer =
            timeout(whole, announce(&mut self.session, envelope, &mut last_named)).await.ok();
        self.expect(Severity::PositiveCompletion, answer)
            .map_err(|error| error.naming(last_named).before_end_of_data())?;
        // A server can take seconds over each recipient, so the stops are read after those (P5).
        last_check.await.map_err(Fate::NotSent)?;
        // After any answer but "go on", the server would take the mail's lines for commands.
        let answer = timeout(whole, self.session.command(Data)).await.ok();
        self.expect(Severity::PositiveIntermediate, answer)
            .map_err(StepError::before_end_of_data)?;

        // lettre asks for the next part after writing the data and before writing the final dot.
        // So until it has asked, the server cannot have taken the mail.
        let mut may_have_ended = false;
        let parts = iter::once(data).chain(iter::from_fn(|| {
            may_have_ended = true;
            None
        }));
        let answer = timeout(whole, self.session.message_iter(parts)).await.ok();
        self.expect(Severity::PositiveCompletion, answer).map_err(|error| match error {
            StepError::Unanswered(why) if may_have_ended => Fate::Unknown(why),
            error => error.before_end_of_data(),
        })
    }

    /// `answer` is `None` after a time-out.
    fn expect(
        &self,
        wanted: Severity,
        answer: Option<Result<Response, Error>>,
    ) -> Result<(), StepError> {
        let (Smtp { name, timeouts, .. }, scrubber) = (self.smtp, &self.scrubber);
        Err(match answer {
            Some(Ok(response)) if response.code().severity == wanted => return Ok(()),
            Some(Ok(response)) => {
                let why = format!("the server answered {} out of turn", response.code());
                StepError::Unanswered(failures::lost(name, why))
            }
            Some(Err(error)) if error.status().is_some() => {
                StepError::Refused(failures::refused(name, scrubber.excerpt(error.to_string())))
            }
            Some(Err(error)) => {
                StepError::Unanswered(failures::lost(name, scrubber.excerpt(root_cause(&error))))
            }
            None => StepError::Unanswered(failures::timeout(name, timeouts.whole)),
        })
    }
}

/// Names the sender and each recipient. One refused recipient ends it, and is left in `last_named`.
async fn announce<'a>(
    session: &mut AsyncSmtpConnection,
    envelope: &'a Envelope,
    last_named: &mut Option<&'a Address>,
) -> Result<Response, Error> {
    let mut answer = session.command(mail_from(envelope)).await?;
    for recipient in envelope.to() {
        *last_named = Some(recipient);
        answer = session.command(Rcpt::new(recipient.clone(), vec![])).await?;
    }
    Ok(answer)
}
