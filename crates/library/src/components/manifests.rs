//! The component `k8s.manifests.v1`.

use lodestate_model::{
    Context, Error, FilePath, Meta, Result, Unit, quantity,
    question::{Documents, Source},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::plain::{self, Inputs, Outputs, flatten};

pub(crate) struct Manifests;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Args {
    /// Objects, written as in a manifest.
    objects: Vec<Map<String, Value>>,
    /// Files, folders, globs or URLs of YAML or JSON. One that yields no file is an error. A
    /// folder leaves its subfolders out, and `apps/**/*.yaml` takes them in.
    sources: Vec<Location>,
    /// The namespace of the objects that name none, created if missing. Default: the
    /// project's, else one named as the instance.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
enum Location {
    Plain(FilePath),
    Pinned {
        /// A URL.
        url: String,
        /// The digest of its content. Without one, the lock file pins it on first use.
        sha256: Option<String>,
    },
}

impl Unit for Manifests {
    const META: Meta = Meta::new(
        "k8s.manifests.v1",
        "Manifests",
        "Applies plain Kubernetes objects, written inline or read from files and URLs.",
    )
    .shown("Kubernetes", "files");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let mut bodies = Vec::new();
        for (index, object) in args.objects.into_iter().enumerate() {
            let described =
                |why| Error::new(format!("this object {why}")).at(&format!("objects.{index}"));
            let object = Value::from(object);
            quantity::refuse_slips(&object)
                .map_err(|error| error.at(&format!("objects.{index}")))?;
            flatten(object, &mut bodies).map_err(described)?;
        }
        if !args.sources.is_empty() {
            let sources = args.sources.into_iter().map(Source::from).collect();
            for document in cx.ask(&Documents { sources })? {
                let described = |why| {
                    Error::new(format!("a document in {} {why}", document.origin)).at("sources")
                };
                quantity::refuse_slips(&document.value)
                    .map_err(|slip| described(format!("has a wrong unit: {slip}")))?;
                flatten(document.value, &mut bodies).map_err(described)?;
            }
        }
        plain::declare(cx, &inputs, args.namespace.as_deref(), bodies, |_| None)
    }
}

impl From<Location> for Source {
    fn from(location: Location) -> Self {
        match location {
            Location::Plain(FilePath(location)) => Self {
                location,
                sha256: None,
            },
            Location::Pinned { url, sha256 } => Self {
                location: url,
                sha256,
            },
        }
    }
}
