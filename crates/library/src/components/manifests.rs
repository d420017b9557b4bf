//! The component `k8s.manifests.v1`.

use lodestate_model::{
    Context, Error, FilePath, Meta, Mode, Object, Result, Unit, quantity,
    question::{Documents, Source},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Cluster, Namespace};

pub(crate) struct Manifests;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Args {
    /// Objects, written as in a manifest.
    objects: Vec<Map<String, Value>>,
    /// Files, folders, globs or URLs of YAML or JSON. One that yields no file is an error.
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

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Inputs {
    /// The cluster.
    k8s_cluster: Cluster,
    /// The namespace, in place of the arg.
    namespace: Option<Namespace>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The namespace of the objects that name none.
    namespace: Namespace,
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
        let cluster = &inputs.k8s_cluster;
        let namespace = Namespace::resolve(
            cx,
            cluster,
            args.namespace.as_deref(),
            inputs.namespace.as_ref(),
        )?;
        for body in bodies {
            let mut object = Object::new(&cluster.target(), Mode::Own, body);
            object.default_namespace = Some(namespace.name().to_owned());
            cx.add(object);
        }
        Ok(Outputs { namespace })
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

/// Adds a document's objects to `bodies`, or says what the document lacks.
fn flatten(mut document: Value, bodies: &mut Vec<Value>) -> Result<(), String> {
    if !document.is_object() {
        return Err("is not a map, so it cannot be a Kubernetes object".to_owned());
    }
    let text = |path| {
        document
            .pointer(path)
            .and_then(Value::as_str)
            .filter(|text| !text.is_empty())
    };
    let kind = text("/kind");
    let name = text("/metadata/name");
    let listed = kind.and_then(|kind| kind.strip_suffix("List"));
    if let Some(of) = listed
        .filter(|of| of.is_empty() || document["items"].is_array())
        .map(str::to_owned)
    {
        let Value::Array(items) = document["items"].take() else {
            return Ok(());
        };
        return items.into_iter().try_for_each(|mut item| {
            // The items of a typed list, such as a PodList, need not repeat their kind.
            if !of.is_empty() && item.is_object() && item["kind"].is_null() {
                item["apiVersion"] = document["apiVersion"].clone();
                item["kind"] = of.as_str().into();
            }
            flatten(item, bodies)
        });
    }
    let missing = match (text("/apiVersion"), kind, name) {
        (None, ..) => "`apiVersion`",
        (_, None, _) => "`kind`",
        (.., None) if text("/metadata/generateName").is_some() => {
            "fixed `metadata.name`, which apply needs"
        }
        (.., None) => "`metadata.name` (quote one that looks like a number)",
        _ => {
            bodies.push(document);
            return Ok(());
        }
    };
    let known = [kind, name]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ");
    Err(if known.is_empty() {
        format!("has no {missing}")
    } else {
        format!("({known}) has no {missing}")
    })
}
