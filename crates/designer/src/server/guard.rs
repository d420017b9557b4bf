//! Keeps other sites and other users of this machine away from the user's clusters.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, header},
    middleware::Next,
    response::Response,
};
use subtle::ConstantTimeEq;

use crate::{Error, Result};

/// Styles may be inline because the terminal writes its own. Scripts may not.
const POLICY: &str = "default-src 'self'; style-src 'self' 'unsafe-inline'; object-src 'none'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub(crate) struct Guard {
    port: u16,
    token: Arc<str>,
}

impl Guard {
    pub(crate) fn new(port: u16) -> Result<Self> {
        let mut random = [0; 32];
        getrandom::fill(&mut random)
            .map_err(|error| Error::new(format!("cannot make a token: {error}")))?;
        Ok(Self {
            port,
            token: hex::encode(random).into(),
        })
    }

    pub(crate) fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#token={}", self.port, self.token)
    }

    fn is_own_host(&self, host: &str) -> bool {
        let (name, port) = host.split_once(':').unwrap_or((host, "80"));
        matches!(name, "127.0.0.1" | "localhost") && port.parse() == Ok(self.port)
    }

    /// Takes the same time wherever the first difference is.
    fn is_token(&self, given: &str) -> bool {
        given.as_bytes().ct_eq(self.token.as_bytes()).into()
    }
}

fn header_text(request: &Request, name: HeaderName) -> Option<&str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or_default())
}

/// Refuses requests made under another name, as after DNS rebinding, or by another site's page.
pub(super) async fn site(
    State(guard): State<Guard>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let Some(host) = header_text(&request, header::HOST).filter(|host| guard.is_own_host(host))
    else {
        return Err(Error::forbidden(
            "the Host header is not this server's: open the address that was printed",
        ));
    };
    if header_text(&request, header::ORIGIN)
        .is_some_and(|origin| origin.strip_prefix("http://") != Some(host))
    {
        return Err(Error::forbidden(
            "the Origin header is not this server's: only its own page may call it",
        ));
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}

/// Asks for the token. It is no cookie, since cookies go to every port of a host.
pub(super) async fn token(
    State(guard): State<Guard>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let bearer = header_text(&request, header::AUTHORIZATION)
        .and_then(|value| value.strip_prefix("Bearer "));
    // A page cannot give a WebSocket any header.
    let query = request
        .uri()
        .query()
        .filter(|_| request.headers().contains_key(header::UPGRADE));
    let given = bearer.or_else(|| {
        query?
            .split('&')
            .find_map(|pair| pair.strip_prefix("token="))
    });
    if !given.is_some_and(|given| guard.is_token(given)) {
        return Err(Error::forbidden(
            "the token is missing or wrong: open the address that was printed",
        ));
    }
    Ok(next.run(request).await)
}
