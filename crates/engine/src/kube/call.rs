//! One request, and the judging of one attempt at it.

use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header};
use kube::client::Body;
use tokio::time::{Instant, timeout};

use super::error::{ApiError, Result};
use crate::retry::{Attempt, Retry};

/// A little longer than the 60 s after which the API server itself gives a request up.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(65);
const USER_AGENT: &str = concat!("lodestate/", env!("CARGO_PKG_VERSION"));

/// How a write is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    DryRun,
    /// Passes the [`Fence`](super::Fence) first.
    Real,
    /// A real write that needs no lease: it is about the lease, stops a Job that has failed, is about
    /// a Job that is part of no project, or is made under the lock of a cluster's servers.
    Unfenced,
}

/// A request, in a form that can be sent more than once.
pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) url: &'a str,
    pub(super) accept: &'a str,
    /// The content type and the content.
    pub(super) body: Option<(&'a str, Bytes)>,
    /// `None` for a read.
    pub(super) write: Option<Write>,
}

impl<'a> Call<'a> {
    pub(super) fn get(url: &'a str, accept: &'a str) -> Self {
        Self {
            method: Method::GET,
            url,
            accept,
            body: None,
            write: None,
        }
    }

    /// The server gives the request up after `limit`.
    pub(super) fn request(&self, limit: Option<Duration>) -> Result<Request<Body>> {
        let mut url = self.url.to_owned();
        if let Some(limit) = limit {
            let separator = if url.contains('?') { '&' } else { '?' };
            // The server takes 0 for no limit.
            url += &format!("{separator}timeout={}ms", limit.as_millis().max(1));
        }
        let head = Request::builder()
            .method(&self.method)
            .uri(url)
            .header(header::ACCEPT, self.accept)
            .header(header::USER_AGENT, USER_AGENT);
        let request = match &self.body {
            Some((content_type, content)) => head
                .header(header::CONTENT_TYPE, *content_type)
                .body(Body::from(content.clone())),
            None => head.body(Body::empty()),
        };
        request.map_err(ApiError::local)
    }

    pub(super) fn span(&self) -> tracing::Span {
        tracing::debug_span!(
            "request",
            method = self.method.as_str(),
            path = self.url.split('?').next(),
            dry_run = (self.write == Some(Write::DryRun)).then_some(true),
        )
    }
}

pub(super) enum Answer<T> {
    Success(StatusCode, T),
    Refusal(Response<Bytes>),
}

/// Runs one exchange with the server under a time limit, and judges whether a failure is
/// worth a retry.
pub(super) async fn attempt<T>(
    exchange: impl Future<Output = Result<Answer<T>>>,
) -> Attempt<T, ApiError> {
    let began = Instant::now();
    match timeout(ATTEMPT_TIMEOUT, exchange)
        .await
        .map_err(unanswered)
        .flatten()
    {
        Ok(Answer::Success(status, body)) => Attempt {
            began,
            status: Ok(status.as_u16()),
            result: Ok(body),
        },
        Ok(Answer::Refusal(response)) => {
            let status = response.status().as_u16();
            let error = ApiError::from_response(status, response.body());
            let retry = if error.retryable {
                Retry::from_headers(response.headers())
            } else {
                Retry::Never
            };
            Attempt {
                began,
                status: Ok(status),
                result: Err((error, retry)),
            }
        }
        Err(error) => {
            let retry = Retry::when(error.retryable);
            Attempt {
                began,
                status: Err(error.summary()),
                result: Err((error, retry)),
            }
        }
    }
}

pub(super) async fn read(response: Response<Body>) -> Result<Response<Bytes>> {
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(
        head,
        body.collect_bytes().await.map_err(unanswered)?,
    ))
}

pub(super) fn unanswered(error: impl std::error::Error + 'static) -> ApiError {
    ApiError::from_transport(&error)
}
