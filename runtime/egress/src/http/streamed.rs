//! A reply whose body is read as it arrives, for a protocol that talks back before it answers.

use bytes::Bytes;
use futures_util::{Stream, stream};
use writgate_core::{
    budget::CallMemory,
    plan::{Fate, HttpRequest},
    value::Failure,
};

use super::{Account, Head, Http, NoReply, Prepared, Secrets, Socket};
use crate::{Check, Lane, failures};

pub(crate) struct Streamed<'a> {
    http: &'a Http,
    head: Head,
    secrets: Secrets,
}

impl Http {
    pub(crate) async fn begin_read(
        &self,
        account: &Account,
        target: &str,
        request: &HttpRequest,
    ) -> Result<Streamed<'_>, Failure> {
        let Prepared { client, request, secrets } =
            self.prepare(Lane::Write, account, Socket::Pooled, target, request, None).await?;
        let head = self.await_head(client.execute(request)).await;
        let head = head.map_err(|(NoReply::NotSent(why) | NoReply::Unknown(why))| why)?;
        Ok(Streamed { http: self, head, secrets })
    }

    pub(crate) async fn begin_write<C: Check>(
        &self,
        account: &Account,
        target: &str,
        request: &HttpRequest,
        socket: Socket,
        last_check: impl Fn() -> C,
    ) -> Result<Streamed<'_>, Fate> {
        let Prepared { client, request, secrets } = self
            .prepare(Lane::Write, account, socket, target, request, None)
            .await
            .map_err(Fate::NotSent)?;
        match self.send_once(&client, request, socket, last_check).await {
            Ok(head) => Ok(Streamed { http: self, head, secrets }),
            Err(NoReply::NotSent(why)) => Err(Fate::NotSent(why)),
            Err(NoReply::Unknown(why)) => Err(Fate::Unknown(why)),
        }
    }
}

impl<'a> Streamed<'a> {
    pub(crate) fn status(&self) -> u16 {
        self.head.response.status().as_u16()
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.response.headers().get(name)?.to_str().ok()
    }

    /// What its status alone says of a write.
    pub(crate) async fn fate(self) -> Fate {
        let (status, memory) = (self.status(), CallMemory::unshared());
        let reply = self.http.receive(Lane::Write, self.head, &self.secrets, &memory).await;
        self.http.fate(status, &reply)
    }

    /// The body within its cap and its time, and the test that all of it must pass before it is used (P1).
    pub(crate) fn into_chunks(
        self,
    ) -> (impl Stream<Item = Result<Bytes, Failure>> + use<'a>, impl Fn(&[u8]) -> bool + use<>)
    {
        let Self { http, head: Head { response, deadline }, secrets } = self;
        let chunks = stream::try_unfold(
            (response, deadline, 0),
            move |(mut response, mut deadline, bytes)| async move {
                let chunk =
                    deadline.wait_for(response.chunk()).await.map_err(|_| http.timed_out())?;
                let Some(chunk) = chunk.map_err(|error| http.describe(&error))? else {
                    return Ok(None);
                };
                match bytes + chunk.len() {
                    bytes if bytes > http.reply_bytes => {
                        Err(failures::too_large(&http.name, http.reply_bytes))
                    }
                    bytes => Ok(Some((chunk, (response, deadline, bytes)))),
                }
            },
        );
        (chunks, move |text: &[u8]| secrets.are_in(text))
    }
}
