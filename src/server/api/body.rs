//! Reading a request's body, within limits.

use std::time::Duration;

use axum::{body::Body, http::StatusCode};
use futures::StreamExt;

use super::Failure;

/// A little more than the datastore takes for one object.
const LARGEST: usize = 2 << 20;
/// A connection or stream that is answered before its body has come is reset, and clients then lose the answer.
const MOST_DISCARDED: usize = 8 * LARGEST;
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn read(body: Body) -> Result<Vec<u8>, Failure> {
    let mut kept = Vec::new();
    receive(body, |piece| kept.extend_from_slice(piece)).await?;
    Ok(kept)
}

pub(super) async fn after_discarding(body: Body, failure: Failure) -> Failure {
    let _ = receive(body, |_| {}).await;
    failure
}

async fn receive(body: Body, mut keep: impl FnMut(&[u8])) -> Result<(), Failure> {
    let whole = async {
        let (mut pieces, mut size) = (body.into_data_stream(), 0);
        while size <= MOST_DISCARDED
            && let Some(piece) = pieces.next().await
        {
            let piece = piece.map_err(|_| Failure::invalid("the body broke off"))?;
            size += piece.len();
            if size <= LARGEST {
                keep(&piece);
            }
        }
        if size > LARGEST {
            let error = format!("a body may have {} MiB at most", LARGEST >> 20);
            return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, error));
        }
        Ok(())
    };
    let late = |_| Failure::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time");
    tokio::time::timeout(DEADLINE, whole).await.map_err(late)?
}

#[cfg(test)]
mod tests {
    use futures::stream;

    use super::*;

    #[tokio::test]
    async fn a_body_is_whole_or_refused() {
        let outcome = async |body| read(body).await.map(|kept| kept.len()).map_err(|why| why.status.as_u16());
        assert_eq!(outcome(Body::from(vec![0_u8; LARGEST])).await, Ok(LARGEST));
        assert_eq!(outcome(Body::from(vec![0_u8; LARGEST + 1])).await, Err(413));
        let endless = stream::repeat_with(|| std::io::Result::Ok(vec![0_u8; LARGEST]));
        assert_eq!(outcome(Body::from_stream(endless)).await, Err(413));
        let broken = stream::iter([Ok("{"), Err(std::io::Error::other("reset"))]);
        assert_eq!(outcome(Body::from_stream(broken)).await, Err(400));
    }
}
