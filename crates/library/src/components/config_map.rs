//! The component `k8s.config-map.v1`.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use lodestate_model::{Context, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ConfigMap, Content, FileSource, Kind, Placement, files, object::ObjectInputs};

pub(crate) struct ConfigMapUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
    /// Text, by key. A secret is refused here.
    #[serde(default)]
    data: BTreeMap<String, String>,
    /// Base64 of bytes, by key.
    #[serde(default)]
    binary_data: BTreeMap<String, String>,
    /// Files from disk, by key. Those of a folder get their own names, whatever its key is.
    #[serde(default)]
    files: IndexMap<String, FileSource>,
    /// Whether the server refuses changes to its content.
    immutable: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Outputs {
    /// The ConfigMap, for a container's `environment`, `environmentSource` or `volumeMount`.
    config_map: ConfigMap,
}

impl Unit for ConfigMapUnit {
    const META: Meta = Meta::new(
        "k8s.config-map.v1",
        "ConfigMap",
        "Creates, patches or reads a ConfigMap. Workloads that use its output roll when its content changes.",
    )
    .shown("Kubernetes", "file-cog");
    type Args = Args;
    type Inputs = ObjectInputs<ConfigMap>;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Self::Inputs) -> Result<Outputs> {
        let slot = inputs.slot(cx, Kind::CONFIG_MAP, &args.placement)?;
        let mut content = Content {
            text: args.data,
            binary: args.binary_data,
            r#type: None,
            immutable: args.immutable,
        };
        let names = content.add_files(cx, &args.files, false)?;
        slot.refuse_unused(!content.is_empty())?;
        let config_map = ConfigMap::declare(cx, &slot, &content)?;
        files::list(cx, names);
        Ok(Outputs { config_map })
    }
}
