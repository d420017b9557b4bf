//! Cloudflare's v4 API: its envelope, pages and rate limit.

use std::time::Duration;

use lodestate_model::SecretText;
use reqwest::{Client, Method, RequestBuilder, StatusCode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::Instant;
use tracing::Instrument;

use crate::{
    dns::connection::backoff,
    error::{Error, Result},
    retry::{self, Attempt, MAX_RETRY_AFTER, Retry},
};

const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    base_url: String,
    api_token: SecretText,
}

pub(super) struct Api {
    pub(super) settings: Settings,
    client: Client,
}

impl Api {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let mut builder = lodestate_download::http_builder().timeout(TIMEOUT);
        if settings.base_url.starts_with("http:") {
            // A proxy would see the token.
            builder = builder.no_proxy();
        }
        Ok(Self {
            settings,
            client: builder.build().map_err(Error::new)?,
        })
    }

    /// Every page of a list.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
        page_size: u64,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in 1.. {
            let paging = [("page", page), ("per_page", page_size)];
            let reply = self
                .send(Method::GET, path, |request| {
                    request.query(filter).query(&paging)
                })
                .await?;
            let found = Vec::<T>::deserialize(&reply["result"]).map_err(|error| {
                Error::new(format!(
                    "Cloudflare sent a list of an unknown form: {error}"
                ))
            })?;
            let last = found.is_empty()
                || reply["result_info"]["total_pages"]
                    .as_u64()
                    .is_none_or(|all| page >= all);
            items.extend(found);
            if last {
                break;
            }
        }
        Ok(items)
    }

    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.send(Method::POST, path, |request| request.json(body))
            .await
            .map(drop)
    }

    /// Sends a request, to which `fill` adds its query or body.
    async fn send(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Value> {
        let url = format!("{}/{path}", self.settings.base_url.trim_end_matches('/'));
        let token = self.settings.api_token.expose();
        let attempt = || {
            send_once(fill(
                self.client.request(method.clone(), &url).bearer_auth(token),
            ))
        };
        let span = tracing::debug_span!(
            "request",
            method = method.as_str(),
            path = format!("cloudflare:/{path}")
        );
        retry::request(backoff, attempt).instrument(span).await
    }
}

async fn send_once(request: RequestBuilder) -> Attempt<Value, Error> {
    let began = Instant::now();
    let exchange = async {
        let response = request.send().await?;
        let status = response.status();
        let retry = Retry::from_headers(response.headers());
        Ok::<_, reqwest::Error>((status, retry, response.bytes().await?))
    };
    match exchange.await {
        Ok((status, retry, body)) => Attempt {
            began,
            status: Ok(status.as_u16()),
            result: interpret(status, retry, &body),
        },
        Err(error) => {
            let first: &dyn std::error::Error = &error;
            let cause = std::iter::successors(Some(first), |error| error.source())
                .last()
                .unwrap_or(first);
            let failure = Error::new(format!("cannot reach Cloudflare: {cause}"));
            let retry = Retry::when(!error.is_builder());
            Attempt {
                began,
                status: Err(cause.to_string()),
                result: Err((failure, retry)),
            }
        }
    }
}

/// The envelope of a successful response. `retry` is what the response's headers ask for.
fn interpret(status: StatusCode, retry: Retry, body: &[u8]) -> Result<Value, (Error, Retry)> {
    // A gateway's error page is HTML, so only its status can be reported.
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    if status.is_success() && reply["success"] == true {
        return Ok(reply);
    }
    let advice = match (status, retry) {
        (StatusCode::TOO_MANY_REQUESTS, Retry::After(pause)) => {
            format!("; try again in {} s", pause.as_secs())
        }
        (StatusCode::TOO_MANY_REQUESTS, _) => "; try again in five minutes".to_owned(),
        (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
            "; `apiToken` needs the permissions Zone Read and DNS Write".to_owned()
        }
        _ if reply.is_null() && !status.is_server_error() => {
            ", but not as its API does; check `baseUrl`".to_owned()
        }
        _ => String::new(),
    };
    let error = Error::new(format!(
        "Cloudflare answered {status}{}{advice}",
        reasons(&reply["errors"])
    ));
    let retryable = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
    // The rate limit can block a token for five minutes, which is too long to wait in silence.
    let too_long = matches!(retry, Retry::After(pause) if pause > MAX_RETRY_AFTER);
    Err((
        error,
        if retryable && !too_long {
            retry
        } else {
            Retry::Never
        },
    ))
}

fn reasons(errors: &Value) -> String {
    let reason = |error: &Value| {
        let message = error["message"].as_str().unwrap_or_default();
        format!(
            ": {message} (code {}){}",
            error["code"],
            reasons(&error["error_chain"])
        )
    };
    errors
        .as_array()
        .into_iter()
        .flatten()
        .map(reason)
        .collect()
}
