//! Compose's short forms, each turned into the long one. Paths become absolute.

use std::path::Path;

use serde_json::{Map, Value, json};

use super::{
    fields::{listed, take},
    variables::{Variables, marks},
};
use crate::{
    json::{entries, text},
    paths,
};

pub(super) struct Expander<'a> {
    pub(super) variables: &'a mut Variables,
    /// Where the file's paths start.
    pub(super) folder: &'a Path,
}

impl Expander<'_> {
    pub(super) fn model(&mut self, model: &mut Value) {
        for (section, all) in model.as_object_mut().into_iter().flatten() {
            for entry in all.as_object_mut().into_iter().flat_map(Map::values_mut) {
                match section.as_str() {
                    "services" => self.service(entry),
                    "secrets" | "configs" if entry["file"].is_string() => {
                        entry["file"] = self.path(&entry["file"])
                    }
                    _ => {}
                }
            }
        }
    }

    fn service(&mut self, service: &mut Value) {
        if service.is_null() {
            *service = json!({});
        }
        for (key, field) in service
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, it)| !it.is_null())
        {
            let value = field.take();
            *field = match key.as_str() {
                "environment" => self.environment(value),
                "sysctls" => assignments(value),
                "depends_on" | "networks" if value.is_array() => listed(value)
                    .iter()
                    .map(|it| (text(it), json!({})))
                    .collect(),
                "env_file" => listed(value)
                    .into_iter()
                    .map(|it| self.with_path(it, "path"))
                    .collect(),
                "build" => self.with_path(value, "context"),
                "volumes" => listed(value)
                    .into_iter()
                    .map(|it| self.volume(it))
                    .collect(),
                "secrets" | "configs" => listed(value)
                    .into_iter()
                    .map(|it| long(it, "source"))
                    .collect(),
                "extra_hosts" if value.is_object() => entries(&value)
                    .map(|(host, it)| format!("{host}={}", text(it)))
                    .collect(),
                "dns" | "dns_search" | "tmpfs" | "profiles" => listed(value).into(),
                _ => value,
            };
        }
    }

    fn environment(&mut self, value: Value) -> Value {
        let mut all = assignments(value);
        for (name, value) in all
            .as_object_mut()
            .into_iter()
            .flatten()
            .filter(|(_, it)| it.is_null())
        {
            *value = self.variables.pass_on(name).into();
        }
        all
    }

    fn with_path(&self, value: Value, key: &str) -> Value {
        let mut value = long(value, key);
        value[key] = self.path(&value[key]);
        value
    }

    /// One that starts with `~`, or with a variable that is not set, stays as it is.
    fn path(&self, written: &Value) -> Value {
        let path = self.variables.fill(text(written), |_| true);
        if path.starts_with('~') || marks(&path).next().is_some() {
            return path.into();
        }
        paths::normalised(&self.folder.join(path))
            .to_string_lossy()
            .into()
    }

    /// With its target, by which files are merged.
    fn volume(&self, volume: Value) -> (String, Value) {
        let mut volume = match volume {
            Value::Object(_) => volume,
            short => {
                let short = self.variables.fill(text(&short), |_| true);
                let parts = Vec::from_iter(short.splitn(3, ':'));
                let [source, target, options @ ..] = &parts[..] else {
                    return (
                        short.trim_end_matches('/').to_owned(),
                        json!({"type": "volume"}),
                    );
                };
                let is_path = source.starts_with(['.', '/', '~']) || marks(source).next().is_some();
                let is_read_only = options
                    .iter()
                    .flat_map(|it| it.split(','))
                    .any(|it| it == "ro");
                json!({
                    "type": if is_path { "bind" } else { "volume" },
                    "source": source, "target": target, "read_only": is_read_only.to_string(),
                })
            }
        };
        if volume["type"] == "bind" {
            volume["source"] = self.path(&volume["source"]);
        }
        let target = self
            .variables
            .fill(text(&take(&mut volume, "target")), |_| true);
        (target.trim_end_matches('/').to_owned(), volume)
    }
}

fn long(value: Value, key: &str) -> Value {
    if value.is_object() {
        value
    } else {
        json!({key: value})
    }
}

/// A map, for a list of `NAME=value` and bare names.
fn assignments(value: Value) -> Value {
    if value.is_object() {
        return value;
    }
    let pair = |item: &Value| match text(item).split_once('=') {
        Some((name, value)) => (name.to_owned(), Value::from(value)),
        None => (text(item).to_owned(), Value::Null),
    };
    listed(value).iter().map(pair).collect()
}
