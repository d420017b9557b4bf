//! What the components that apply plain objects share.

use lodestate_model::{Context, Mode, Object, Result, Role};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::live_fields::{self, Fields};
use crate::{Cluster, Namespace};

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
    /// The objects' live fields by kind and name, as in `objects.Service.web.spec.clusterIP`. It
    /// has those that the project refers to.
    #[serde(skip_serializing_if = "Fields::is_empty")]
    objects: Fields,
}

/// Declares the objects with these `bodies`. Those that name no namespace go into `namespace`.
pub(super) fn declare(
    cx: &mut Context<'_>,
    inputs: &Inputs,
    namespace: Option<&str>,
    bodies: Vec<Value>,
    role_of: fn(&Value) -> Option<Role>,
) -> Result<Outputs> {
    let cluster = &inputs.k8s_cluster;
    let namespace = Namespace::resolve(cx, cluster, namespace, inputs.namespace.as_ref())?;
    let target = cluster.target();
    let object = |body| {
        let mut object = Object::new(&target, Mode::Own, body);
        object.default_namespace = Some(namespace.name().to_owned());
        object.role = role_of(&object.body);
        object
    };
    let all = Vec::from_iter(bodies.into_iter().map(object));
    let objects = live_fields::referenced(cx, &all)?;
    all.into_iter().for_each(|it| cx.add(it));
    Ok(Outputs { namespace, objects })
}

/// Adds a document's objects to `bodies`, or says what the document lacks.
pub(super) fn flatten(mut document: Value, bodies: &mut Vec<Value>) -> Result<(), String> {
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
