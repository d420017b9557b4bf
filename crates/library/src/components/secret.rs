//! The component `k8s.secret.v1`.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use indexmap::IndexMap;
use lodestate_model::{Context, Error, Meta, Result, Unit};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Content, FileSource, Kind, Placement, Secret, files, object::ObjectInputs};

pub(crate) struct SecretUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Args {
    #[serde(flatten, deserialize_with = "crate::flattened")]
    placement: Placement,
    /// Text, by key.
    #[serde(default)]
    string_data: BTreeMap<String, String>,
    /// Base64 of bytes, by key.
    #[serde(default)]
    data: BTreeMap<String, String>,
    /// Its type, such as `kubernetes.io/tls`. Default: `Opaque`.
    r#type: Option<String>,
    /// Files from disk, by key. Those of a folder get their own names, whatever its key is.
    #[serde(default)]
    files: IndexMap<String, FileSource>,
    /// Whether the server refuses changes to its content.
    immutable: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The Secret, for a container's `environment`, `environmentSource` or `volumeMount`.
    secret: Secret,
}

impl Unit for SecretUnit {
    const META: Meta = Meta::new(
        "k8s.secret.v1",
        "Secret",
        "Creates, patches or reads a Secret. Workloads that use its output roll when its content changes.",
    )
    .shown("Kubernetes", "key-round");
    type Args = Args;
    type Inputs = ObjectInputs<Secret>;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Self::Inputs) -> Result<Outputs> {
        let slot = inputs.slot(cx, Kind::SECRET, &args.placement)?;
        let unreadable = |(_, value): &(&String, &String)| {
            STANDARD.decode(value.replace(['\r', '\n'], "")).is_err()
        };
        if let Some((key, _)) = args.data.iter().find(unreadable) {
            return Err(Error::new(format!(
                "`{key}` is not base64: plain text goes under `stringData`"
            ))
            .at("data"));
        }
        let mut content = Content {
            text: args.string_data,
            binary: args.data,
            r#type: args.r#type,
            immutable: args.immutable,
        };
        let names = content.add_files(cx, &args.files, true)?;
        slot.refuse_unused(!content.is_empty())?;
        let secret = Secret::declare(cx, &slot, &content)?;
        files::list(cx, names);
        Ok(Outputs { secret })
    }
}
