//! The component `k8s.namespace.v1`.

use lodestate_model::{Context, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Cluster, Kind, Metadata, Namespace, Placement, Usage};

pub(crate) struct NamespaceUnit;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// The namespace's name. Default: the instance's.
    name: Option<String>,
    /// What is done with it. Default: `patch` when the input `existing` is wired, else `create`.
    mode: Option<Usage>,
    /// Its labels and annotations.
    metadata: Option<Metadata>,
    /// Whether Pod Security admission lets privileged pods run in it.
    #[serde(default)]
    privileged: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// A namespace to patch or read instead of creating one.
    existing: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The namespace.
    namespace: Namespace,
}

impl Unit for NamespaceUnit {
    const META: Meta = Meta::new(
        "k8s.namespace.v1",
        "Namespace",
        "Creates, patches or reads a Namespace. Other components create the one that they name, so this is \
         for one with labels or annotations.",
    )
    .shown("Kubernetes", "folder");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let placement = Placement {
            name: args.name,
            namespace: None,
            mode: args.mode,
            metadata: args.metadata,
        };
        let slot = placement.slot(
            cx,
            &inputs.k8s_cluster,
            Kind::NAMESPACE,
            None,
            inputs.existing.as_deref(),
        )?;
        slot.refuse_unused(args.privileged)?;
        let mut fields = json!({});
        if args.privileged {
            fields["metadata"] =
                json!({"labels": {"pod-security.kubernetes.io/enforce": "privileged"}});
        }
        Ok(Outputs {
            namespace: Namespace::new(slot.declare(cx, fields)?)?,
        })
    }
}
