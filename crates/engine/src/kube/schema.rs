//! Checking a manifest against an OpenAPI schema, where the server cannot be asked.
//!
//! It finds only what the server is sure to refuse. No fault quotes a value.

use lodestate_model::{
    json::{entries, items, text},
    names, unknown,
};
use serde_json::Value;

/// Of the fields that built-in kinds call required, the server does without many. Not without these.
const INDISPENSABLE: &[&str] = &[
    "backend",
    "containerPort",
    "containers",
    "jobTemplate",
    "maxReplicas",
    "mountPath",
    "name",
    "pathType",
    "port",
    "roleRef",
    "scaleTargetRef",
    "schedule",
    "selector",
    "template",
];

/// The name and the schema of the kind of `object`, among the server's `definitions`.
fn definition<'a>(definitions: &'a Value, object: &Value) -> Option<(&'a String, &'a Value)> {
    let is_its = |it: &Value| {
        let api_version = format!("{}/{}", text(&it["group"]), text(&it["version"]));
        it["kind"] == object["kind"] && object["apiVersion"] == api_version.trim_start_matches('/')
    };
    entries(definitions).find(|(_, it)| {
        items(&it["x-kubernetes-group-version-kind"])
            .iter()
            .any(is_its)
    })
}

/// The schema of `object` among the server's `components`, if it is a custom resource.
pub(crate) fn of_custom<'a>(components: &'a Value, object: &Value) -> Option<&'a Value> {
    let (name, schema) = definition(&components["schemas"], object)?;
    let is_built_in = [
        "io.k8s.api.",
        "io.k8s.apiextensions-",
        "io.k8s.kube-aggregator.",
    ];
    is_built_in
        .iter()
        .all(|it| !name.starts_with(it))
        .then_some(schema)
}

/// Adds the fields that a custom resource's `schema` has defaults for.
pub(crate) fn fill_defaults(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, own) in entries(&schema["properties"]) {
                if let Some(default) = own.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields.iter_mut().filter(|(name, _)| *name != "status") {
                let own = schema["properties"].get(name);
                fill_defaults(field, own.unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(all) => all
            .iter_mut()
            .for_each(|it| fill_defaults(it, &schema["items"])),
        _ => {}
    }
}

/// What is wrong with `object`, by the `components` of the server's document for its API version.
pub(crate) fn faults(components: &Value, object: &Value) -> Vec<String> {
    let definitions = &components["schemas"];
    let Some((name, schema)) = definition(definitions, object) else {
        return Vec::new();
    };
    let mut check = Check {
        definitions,
        is_built_in: name.starts_with("io.k8s.api."),
        is_mutated: true,
        faults: Vec::new(),
    };
    check.value("", object, schema);
    check.faults
}

/// The same by the manifest of its CustomResourceDefinition. If the object `is_mutated`, a
/// webhook may fill in what is missing.
pub(crate) fn faults_by_crd(crd: &Value, object: &Value, is_mutated: bool) -> Vec<String> {
    let (_, version) = text(&object["apiVersion"])
        .rsplit_once('/')
        .unwrap_or_default();
    let versions = items(&crd["spec"]["versions"]);
    let Some(own) = versions
        .iter()
        .find(|it| it["name"] == version && it["served"] != false)
    else {
        return vec![format!(
            "its CustomResourceDefinition serves no version {version}"
        )];
    };
    let mut check = Check {
        definitions: &Value::Null,
        is_built_in: false,
        is_mutated,
        faults: Vec::new(),
    };
    check.value("", object, &own["schema"]["openAPIV3Schema"]);
    check.faults
}

struct Check<'a> {
    definitions: &'a Value,
    is_built_in: bool,
    is_mutated: bool,
    faults: Vec<String>,
}

impl Check<'_> {
    fn value(&mut self, path: &str, value: &Value, schema: &Value) {
        let reference = schema["$ref"]
            .as_str()
            .or(schema["allOf"][0]["$ref"].as_str());
        if let Some((_, name)) = reference.and_then(|it| it.rsplit_once('/')) {
            return self.value(path, value, &self.definitions[name]);
        }
        let (fits, expected) = match text(&schema["type"]) {
            "object" => (value.is_object(), "a map"),
            "array" => (value.is_array(), "a list"),
            "string" => (value.is_string(), "text"),
            "boolean" => (value.is_boolean(), "true or false"),
            "integer" => (
                value.as_f64().is_some_and(|it| it.fract() == 0.0),
                "a whole number",
            ),
            "number" => (value.is_number(), "a number"),
            _ => (true, ""),
        };
        let words = items(&schema["enum"]);
        if !fits && !value.is_null() {
            self.faults.push(format!("`{path}` must be {expected}"));
        } else if value.is_string()
            && !words.is_empty()
            && !words.contains(value)
            && value != ""
            && !unknown::within(value)
        {
            self.faults.push(format!(
                "`{path}` must be one of {}",
                Vec::from_iter(words.iter().map(text)).join(", ")
            ));
        } else if value.is_object() {
            self.fields(path, value, schema);
        }
        for (index, item) in items(value).iter().enumerate() {
            self.value(&format!("{path}[{index}]"), item, &schema["items"]);
        }
    }

    fn fields(&mut self, path: &str, map: &Value, schema: &Value) {
        let inner = |name: &str| format!("{path}.{name}").trim_start_matches('.').to_owned();
        let properties = &schema["properties"];
        let is_resource = path.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        let is_closed = properties.is_object()
            && schema["additionalProperties"].is_null()
            && schema["x-kubernetes-preserve-unknown-fields"] != true;
        for (name, value) in entries(map) {
            let is_implied =
                is_resource && matches!(name.as_str(), "apiVersion" | "kind" | "metadata");
            match properties.get(name) {
                // A CRD's own schema for `metadata` names only the fields that it restricts.
                _ if is_implied && self.definitions.is_null() => {}
                Some(own) => self.value(&inner(name), value, own),
                None if is_closed && !is_implied => {
                    let nearest =
                        names::nearest(name, entries(properties).map(|(name, _)| name.as_str()));
                    let advice = nearest
                        .map(|it| format!(": did you mean `{it}`?"))
                        .unwrap_or_default();
                    self.faults
                        .push(format!("there is no field `{}`{advice}", inner(name)));
                }
                None => self.value(&inner(name), value, &schema["additionalProperties"]),
            }
        }
        for name in items(&schema["required"])
            .iter()
            .map(text)
            .filter(|name| map.get(name).is_none())
        {
            let is_needed = match self.is_built_in {
                true => INDISPENSABLE.contains(&name),
                false => !self.is_mutated && properties[name]["default"].is_null(),
            };
            self.faults
                .extend(is_needed.then(|| format!("`{}` is missing", inner(name))));
        }
    }
}
