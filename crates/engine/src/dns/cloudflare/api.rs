//! Cloudflare's v4 API: its envelope, pages and rate limit.

use std::time::Duration;

use lodestate_model::SecretText;
use reqwest::{Client, RequestBuilder, StatusCode, header::RETRY_AFTER};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    Error, Result,
    dns::{ATTEMPTS, backoff},
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// The rate limit can block a token for five minutes, which is too long to wait in silence.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// The most that the list of zones allows.
const PAGE_SIZE: u64 = 50;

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
        let mut builder = lodestate_sandbox::http_builder().timeout(TIMEOUT);
        if settings.base_url.starts_with("http:") {
            // A proxy would see the token.
            builder = builder.no_proxy();
        }
        Ok(Self { settings, client: builder.build().map_err(Error::new)? })
    }

    /// Every page of a list.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &[(&str, &str)],
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for page in 1.. {
            let paging = [("page", page), ("per_page", PAGE_SIZE)];
            let reply = self.send(|| self.client.get(self.url(path)).query(filter).query(&paging)).await?;
            let found = Vec::<T>::deserialize(&reply["result"])
                .map_err(|error| Error::new(format!("Cloudflare sent a list of an unknown form: {error}")))?;
            let last = found.is_empty()
                || reply["result_info"]["total_pages"].as_u64().is_none_or(|all| page >= all);
            items.extend(found);
            if last {
                break;
            }
        }
        Ok(items)
    }

    pub(super) async fn post(&self, path: &str, body: &Value) -> Result<()> {
        self.send(|| self.client.post(self.url(path)).json(body)).await.map(drop)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.settings.base_url.trim_end_matches('/'))
    }

    async fn send(&self, request: impl Fn() -> RequestBuilder) -> Result<Value> {
        let mut attempt = 0;
        loop {
            let failure = match self.send_once(request()).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            let wait = failure.retry_after.unwrap_or_else(|| backoff(attempt));
            attempt += 1;
            if !failure.passing || attempt == ATTEMPTS || wait > LONGEST_WAIT {
                return Err(Error::new(failure.message));
            }
            tokio::time::sleep(wait).await;
        }
    }

    async fn send_once(&self, request: RequestBuilder) -> Result<Value, Failure> {
        let response = request.bearer_auth(self.settings.api_token.expose()).send().await?;
        let status = response.status();
        let retry_after =
            response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        // A gateway's error page is HTML, and is told by its status alone.
        let reply: Value = serde_json::from_slice(&response.bytes().await?).unwrap_or_default();
        if status.is_success() && reply["success"] == true {
            return Ok(reply);
        }
        let advice = match (status, retry_after) {
            (StatusCode::TOO_MANY_REQUESTS, Some(seconds)) => format!("; try again in {seconds} s"),
            (StatusCode::TOO_MANY_REQUESTS, None) => "; try again in five minutes".to_owned(),
            (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN, _) => {
                "; `apiToken` needs the permissions Zone Read and DNS Write".to_owned()
            }
            _ if reply.is_null() && !status.is_server_error() => {
                ", but not as its API does; check `baseUrl`".to_owned()
            }
            _ => String::new(),
        };
        Err(Failure {
            message: format!("Cloudflare answered {status}{}{advice}", reasons(&reply["errors"])),
            passing: status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error(),
            retry_after: retry_after.map(Duration::from_secs),
        })
    }
}

struct Failure {
    message: String,
    passing: bool,
    retry_after: Option<Duration>,
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let first: &dyn std::error::Error = &error;
        let cause = std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first);
        let message = format!("cannot reach Cloudflare: {cause}");
        Self { message, passing: !error.is_builder(), retry_after: None }
    }
}

fn reasons(errors: &Value) -> String {
    let reason = |error: &Value| {
        let message = error["message"].as_str().unwrap_or_default();
        format!(": {message} (code {}){}", error["code"], reasons(&error["error_chain"]))
    };
    errors.as_array().into_iter().flatten().map(reason).collect()
}
