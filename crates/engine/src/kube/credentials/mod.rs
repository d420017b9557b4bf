//! What a kubeconfig's user proves itself with, renewed as client-go renews it: once it has
//! expired, or the server has refused it.
//!
//! kube's own handling renews only a token that says when it expires.

mod credential;
mod exec;
mod files;
pub(super) mod oidc;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::Mutex;

pub(super) use self::credential::Credential;
use super::error::{ApiError, Result};

pub(super) struct Credentials {
    source: Arc<Source>,
    current: Arc<Mutex<Arc<Credential>>>,
}

struct Source {
    /// The kubeconfig's `user`.
    user: Value,
    /// What an exec plugin is told about the cluster, if it asks.
    cluster: Value,
}

impl Credentials {
    /// Gets the first credential, which may take a login.
    pub(super) async fn new(user: Value, cluster: Value) -> Result<Self> {
        let source = Arc::new(Source { user, cluster });
        let first = source.obtain(None).await.map_err(|cause| {
            ApiError::local(format!("cannot use the kubeconfig's credentials: {cause}"))
        })?;
        Ok(Self {
            source,
            current: Arc::new(Mutex::new(Arc::new(first))),
        })
    }

    /// One that has not expired, and was obtained later than the `refused` one.
    pub(super) async fn get(&self, refused: Option<&Arc<Credential>>) -> Result<Arc<Credential>> {
        let mut current = self.current.clone().lock_owned().await;
        if !current.has_expired() && !refused.is_some_and(|it| Arc::ptr_eq(it, &current)) {
            return Ok(current.clone());
        }
        let source = self.source.clone();
        // A login goes on when the request that needed it is given up.
        let renewal = tokio::spawn(async move {
            *current = Arc::new(source.obtain(Some(&current)).await?);
            Ok(current.clone())
        });
        let renewed = renewal.await.map_err(ApiError::local)?;
        renewed.map_err(|cause: String| {
            ApiError::local(format!(
                "cannot renew the kubeconfig's credentials: {cause}"
            ))
        })
    }
}

impl Source {
    /// No error quotes a credential, or what a plugin or provider has answered in its place.
    async fn obtain(&self, previous: Option<&Credential>) -> Result<Credential, String> {
        let user = &self.user;
        let given = files::read(
            user,
            previous.filter(|_| user["exec"].is_null() && user["auth-provider"].is_null()),
        )?;
        let has_other = given.authorization.is_some() || given.identity.is_some();
        match user["auth-provider"]["name"].as_str() {
            Some("oidc") => {
                let token = oidc::id_token(&user["auth-provider"]["config"], previous).await?;
                Ok(Credential {
                    identity: given.identity,
                    ..token
                })
            }
            Some(other) => Err(format!(
                "kubectl no longer has the auth provider `{other}`: get a kubeconfig with an exec plugin"
            )),
            None if user["exec"].is_object() && !has_other => {
                exec::run(&user["exec"], &self.cluster).await
            }
            None => Ok(given),
        }
    }
}
