//! The credentials for a registry of images, and the component `k8s.registry.v1`.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Context, Error, Meta, NoInputs, Result, SecretText, Unit, entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Cluster, Content, Namespace, Secret, Slot};

/// The inputs of a unit that runs pods and is wired to nothing else.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodInputs {
    /// The cluster.
    pub(crate) k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    pub(crate) namespace: Option<Namespace>,
    /// The registries whose credentials its images are pulled with.
    #[serde(default)]
    pub(crate) registries: Vec<ImageRegistry>,
}

/// A registry of images, and who pulls from it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("k8s.registry.v1", "#5c6bc0"))]
#[non_exhaustive]
pub struct ImageRegistry {
    /// Its host, as the names of its images start.
    pub host: String,
    /// The user.
    pub username: String,
    /// The user's password or token.
    pub password: SecretText,
}

/// Declares the Secret that has the credentials of `registries`, and gives a pod's `imagePullSecrets`.
///
/// It changes in place and rolls no pod: an old pod that moves needs the new password too.
pub(crate) fn pull_secrets(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    registries: &[ImageRegistry],
) -> Result<Vec<Value>> {
    if registries.is_empty() {
        return Ok(Vec::new());
    }
    let mut auths = Map::new();
    for ImageRegistry {
        host,
        username,
        password,
    } in registries
    {
        let password = password.expose();
        let auth = STANDARD.encode(format!("{username}:{password}"));
        let login = json!({"username": username, "password": password, "auth": auth});
        if auths
            .insert(host.clone(), login.clone())
            .is_some_and(|other| other != login)
        {
            return Err(
                Error::new(format!("two of its registries are for {host}")).at("inputs.registries")
            );
        }
    }
    let content = Content::text([(".dockerconfigjson", json!({"auths": auths}).to_string())]);
    let secret = Secret::declare(cx, slot, &content.of_type("kubernetes.io/dockerconfigjson"))?;
    Ok(vec![json!({"name": secret.name()})])
}

pub(crate) struct RegistryUnit;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// Its host, as the names of its images start: `registry.example.com:5000`. A path after that
    /// keeps the credentials to the images under it.
    host: String,
    /// The user.
    username: String,
    /// The user's password or token.
    password: SecretText,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The registry, for the input `registries` of workloads and scripts.
    registry: ImageRegistry,
}

impl Unit for RegistryUnit {
    const META: Meta = Meta::new(
        "k8s.registry.v1",
        "Registry",
        "Holds the credentials for a private registry of images. Each workload that it is wired to gets a pull secret.",
    )
    .shown("Kubernetes", "key-round");
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<Outputs> {
        let Args {
            host,
            username,
            password,
        } = args;
        cx.conceal(password.expose());
        let address = url::Url::parse(&format!("https://{host}")).ok();
        if host.contains("://") || address.is_none_or(|it| !it.username().is_empty()) {
            let message = "write the host as the names of its images start, such as `registry.example.com:5000`";
            return Err(Error::new(message).at("host"));
        }
        if username.is_empty() || username.contains(':') {
            return Err(Error::new("a user's name cannot be empty, or have a colon").at("username"));
        }
        if password.expose().is_empty() {
            return Err(Error::new("the password is empty").at("password"));
        }
        let host = host.trim_end_matches('/').to_owned();
        Ok(Outputs {
            registry: ImageRegistry {
                host,
                username,
                password,
            },
        })
    }
}
