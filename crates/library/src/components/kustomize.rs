//! The component `k8s.kustomize.v1`.

use lodestate_model::{
    Context, Error, Meta, Result, Role, Unit,
    json::text,
    kustomize::{self, Build},
    quantity,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::plain::{self, Inputs, Outputs, flatten};

pub(crate) struct Kustomization;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    build: Build,
    /// The namespace of the objects that name none, created if missing. Default: the
    /// project's, else one named as the instance.
    namespace: Option<String>,
}

impl Unit for Kustomization {
    const META: Meta = Meta::new(
        "k8s.kustomize.v1",
        "Kustomization",
        "Builds a folder with Kustomize, then plans, applies and waits for it object by object.",
    )
    .shown("Kubernetes", "files");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        if !args.build.path.0.starts_with('/') {
            let message = "`path` is a folder on disk. For a URL, list that under `resources` in a kustomization.yaml";
            return Err(Error::new(message).at("path"));
        }
        let built = cx
            .ask(&args.build)?
            .map_err(|fault| Error::new(fault.message).at(&fault.at))?;
        let mut bodies = Vec::new();
        for object in built.objects {
            let described =
                |why| Error::new(format!("an object of the kustomization {why}")).at("path");
            quantity::refuse_slips(&object)
                .map_err(|slip| described(format!("has a wrong unit: {slip}")))?;
            flatten(object, &mut bodies).map_err(described)?;
        }
        if bodies.is_empty() {
            let message = "the kustomization gives no object. To remove all that it gave, remove the instance";
            return Err(Error::new(message).at("path"));
        }
        plain::declare(cx, &inputs, args.namespace.as_deref(), bodies, role_of)
    }
}

/// What a generator has named by its content stays for as long as old pods need it.
fn role_of(body: &Value) -> Option<Role> {
    let has_content =
        body["apiVersion"] == "v1" && (body["kind"] == "ConfigMap" || body["kind"] == "Secret");
    let stem = kustomize::without_hash(text(&body["metadata"]["name"])).filter(|_| has_content)?;
    Some(Role::Content(stem.to_owned()))
}
