//! Traefik's command line.

use lodestate_model::json::items;
use serde_json::Value;

use crate::ChartRelease;

pub(super) const EXTERNAL_NAMES: &str = "providers.kubernetescrd.allowExternalNameServices";
pub(super) const INGRESSES: &str = "providers.kubernetesingress";

pub(super) struct Flags<'a>(pub(super) Vec<&'a str>);

impl<'a> Flags<'a> {
    pub(super) fn of(workload: &'a Value) -> Self {
        let containers = items(&workload["spec"]["template"]["spec"]["containers"]).iter();
        Self(
            containers
                .flat_map(|it| items(&it["args"]))
                .filter_map(Value::as_str)
                .collect(),
        )
    }

    pub(super) fn of_release(release: &'a ChartRelease) -> Self {
        Self(
            release
                .manifests
                .iter()
                .flat_map(|it| Self::of(&it.body).0)
                .collect(),
        )
    }

    /// What the last `--NAME=VALUE` gives. A bare `--NAME` gives `true`.
    pub(super) fn value(&self, name: &str) -> Option<&'a str> {
        self.0.iter().rev().find_map(|flag| {
            let (own, value) = flag.split_once('=').unwrap_or((flag, "true"));
            own.strip_prefix("--")?
                .eq_ignore_ascii_case(name)
                .then_some(value)
        })
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.value(name) == Some("true")
    }

    /// Whether these are the flags of a Traefik.
    pub(super) fn has_entry_points(&self) -> bool {
        self.0
            .iter()
            .any(|flag| flag.to_lowercase().starts_with("--entrypoints."))
    }
}

/// Switches `name` on in the rendered chart. As a value it would be rendered twice in every
/// run: once before the routes have said what they need, and once after.
pub(super) fn switch_on(release: &mut ChartRelease, name: &str) {
    for manifest in &mut release.manifests {
        let containers = manifest.body.pointer_mut("/spec/template/spec/containers");
        for container in containers
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let flags = Flags(
                items(&container["args"])
                    .iter()
                    .filter_map(Value::as_str)
                    .collect(),
            );
            if flags.has_entry_points() && !flags.is_on(name) {
                let mut args = Vec::from_iter(flags.0.iter().map(|it| (*it).to_owned()));
                args.retain(|flag| Flags(vec![flag]).value(name).is_none());
                args.push(format!("--{name}=true"));
                container["args"] = args.into();
            }
        }
    }
}
