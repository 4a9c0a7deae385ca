//! Receives a reply's body, within its cap, its time and the call's share of memory.

use reqwest::Response;
use tokio::time::Instant;
use writgate_core::budget::CallMemory;

use crate::deadline::Deadline;

pub(super) enum BodyError {
    TooLarge,
    TimedOut,
    Lost(reqwest::Error),
}

/// Time spent waiting for memory is added to the deadline, since the target is not to blame for it.
pub(super) async fn collect(
    mut response: Response,
    max_bytes: usize,
    mut deadline: Deadline,
    memory: &CallMemory,
) -> Result<Vec<u8>, BodyError> {
    let announced = response.content_length().unwrap_or(0);
    let announced = usize::try_from(announced).unwrap_or(usize::MAX);
    let mut body = Vec::new();
    loop {
        let size = announced.max(body.len());
        if size > max_bytes {
            return Err(BodyError::TooLarge);
        }
        let waiting_since = Instant::now();
        memory.hold_reply(size).await;
        deadline.put_off(waiting_since.elapsed());
        body.reserve_exact(size - body.len());
        let chunk = deadline.wait_for(response.chunk()).await;
        match chunk.map_err(|_| BodyError::TimedOut)?.map_err(BodyError::Lost)? {
            Some(chunk) => body.extend_from_slice(&chunk),
            None => return Ok(body),
        }
    }
}
