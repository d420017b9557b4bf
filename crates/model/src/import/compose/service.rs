//! From a service to its instance.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value, json};

use super::{
    Invocation,
    fields::{self, set, take, take_at},
    variables::{Variables, mark},
};
use crate::{
    import::{CLUSTER, Notes, label, literal},
    json::{entries, text},
    paths,
    project::RESERVED,
};

/// The maps whose fields are carried over, or reported, one by one.
const NESTED: [&str; 6] = [
    "deploy",
    "resources",
    "limits",
    "reservations",
    "healthcheck",
    "restart_policy",
];
/// The keys that have no counterpart, with the way on where there is one.
const WAYS_ON: &[(&str, &str)] = &[
    (
        "devices",
        "a node's device needs a device plugin, or `hostPath` and a privileged container",
    ),
    ("gpus", "ask for one under `resources.limits`"),
    (
        "init",
        "the command is process 1, so put an init into the image if it needs one",
    ),
    ("labels", "a proxy's labels become a `route`"),
    ("logging", "`lodestate logs` shows what the pods print"),
    (
        "network_mode",
        "containers that share a network go into one workload's `containers`",
    ),
    ("platform", "choose the nodes with `nodeSelector`"),
    ("stop_signal", "set STOPSIGNAL in the image"),
    (
        "sysctls",
        "the pod's `securityContext.sysctls` takes those that the nodes allow",
    ),
    (
        "ulimits",
        "containers have the limits of their node's runtime",
    ),
    ("user", "`securityContext.runAsUser` takes a number"),
    ("volumes_from", "mount the same claim in both"),
];
/// A service with one of these in its name, and nothing to keep it up, runs once.
const ONE_SHOT_WORDS: [&str; 7] = [
    "init",
    "migrate",
    "migration",
    "migrations",
    "migrator",
    "seed",
    "setup",
];

pub(super) struct Converter<'a> {
    pub(super) invocation: &'a Invocation<'a>,
    project: &'a str,
    pub(super) model: &'a Value,
    pub(super) services: &'a Map<String, Value>,
    pub(super) variables: Variables,
    pub(super) notes: Notes,
    pub(super) instances: Map<String, Value>,
    /// The project's secrets that come from files.
    pub(super) file_secrets: Map<String, Value>,
    /// The name of each service's instance and objects.
    pub(super) names: IndexMap<&'a str, String>,
    /// The instances of the claims that are shared, by what they stand for.
    pub(super) claims: IndexMap<String, String>,
    taken: IndexSet<String>,
}

/// One service on its way to a workload.
pub(super) struct Draft<'a> {
    pub(super) service: &'a str,
    /// What has not been carried over yet.
    pub(super) fields: Value,
    pub(super) is_job: bool,
    pub(super) args: Value,
    pub(super) container: Value,
    pub(super) pod: Value,
    /// The instances that go with it.
    pub(super) companions: Map<String, Value>,
}

impl<'a> Converter<'a> {
    pub(super) fn new(
        invocation: &'a Invocation<'a>,
        project: &'a str,
        model: &'a Value,
        services: &'a Map<String, Value>,
        variables: Variables,
        notes: Notes,
    ) -> Self {
        let mut converter = Self {
            invocation,
            project,
            model,
            services,
            variables,
            notes,
            instances: Map::new(),
            file_secrets: Map::new(),
            names: IndexMap::new(),
            claims: IndexMap::new(),
            taken: RESERVED
                .iter()
                .chain(&[CLUSTER])
                .map(|it| (*it).to_owned())
                .collect(),
        };
        // A name that can stay has the first right to itself.
        let (fit, unfit): (Vec<_>, Vec<_>) = services.keys().partition(|it| label(it) == **it);
        for service in fit.into_iter().chain(unfit) {
            let name = converter.new_name(service, "app");
            converter.names.insert(service, name);
        }
        converter
    }

    /// A name for an instance and its Service: as near to `wanted` as is free, with `role` if need be.
    pub(super) fn new_name(&mut self, wanted: &str, role: &str) -> String {
        let numbered = (2..).map(|number| format!("{role}-{wanted}-{number}"));
        let plain = [
            wanted.to_owned(),
            format!("{wanted}-{role}"),
            format!("{role}-{wanted}"),
        ];
        let mut names = plain.into_iter().chain(numbered).map(|it| label(&it));
        let free =
            names.find(|it| it.starts_with(char::is_alphabetic) && self.taken.insert(it.clone()));
        free.unwrap_or_default()
    }

    pub(super) fn note(&mut self, draft: &Draft<'_>, message: impl Into<String>) {
        self.notes.add(Some(draft.service), message);
    }

    /// An absolute `path` as the project file has it.
    pub(super) fn written_path(&self, path: &str) -> String {
        match path.starts_with('/') {
            true => literal(&paths::relative(path.as_ref(), self.invocation.home)),
            false => literal(path),
        }
    }

    /// Takes the field at `path` out of the draft, if `read` can make something of it.
    pub(super) fn carry<T>(
        &self,
        draft: &mut Draft<'_>,
        path: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let written = path
            .split('.')
            .fold(&draft.fields, |map, key| &map[key])
            .as_str()?;
        let value = read(&self.variables.resolve(written)?)?;
        take_at(&mut draft.fields, path);
        Some(value)
    }

    pub(super) fn service(&mut self, service: &'a str, fields: Value) {
        let mut draft = Draft {
            service,
            is_job: self.runs_once(service),
            fields,
            args: json!({}),
            container: json!({}),
            pod: Value::Null,
            companions: Map::new(),
        };
        let mut instance = json!({"type": "k8s.apps.workload.v1"});
        set(
            &mut instance,
            "dependsOn",
            Some(self.dependencies(&mut draft)),
        );
        self.lifetime(&mut draft);
        self.image(&mut draft);
        self.command(&mut draft);
        let exposure = self.ports(&mut draft);
        self.environment(&mut draft);
        self.health(&mut draft);
        self.limits(&mut draft);
        self.privileges(&mut draft);
        self.mounts(&mut draft);
        self.name_resolution(&mut draft);
        draft.args["container"] = draft.container.take();
        self.expose(&mut draft, &exposure);
        set(
            &mut draft.args,
            "spec.template.spec",
            Some(draft.pod.take()).filter(|it| !it.is_null()),
        );
        self.report_the_rest(&draft);
        instance["args"] = draft.args;
        self.instances.insert(self.names[service].clone(), instance);
        self.instances.extend(draft.companions);
    }

    pub(super) fn runs_once(&self, service: &str) -> bool {
        let is_awaited = |other: &Value| {
            other["depends_on"][service]["condition"] == "service_completed_successfully"
        };
        let fields = &self.services[service];
        let stays_up = ["ports", "expose", "healthcheck"]
            .iter()
            .any(|it| !fields[it].is_null())
            || matches!(
                &*self.variables.fill(text(&fields["restart"]), |_| true),
                "always" | "unless-stopped"
            );
        let is_named_so = service
            .split(['-', '_', '.'])
            .any(|it| ONE_SHOT_WORDS.contains(&it));
        self.services.values().any(is_awaited) || (is_named_so && !stays_up)
    }

    fn dependencies(&mut self, draft: &mut Draft<'_>) -> Vec<String> {
        let depends_on = take(&mut draft.fields, "depends_on");
        let mut names = Vec::new();
        for (other, _) in entries(&depends_on) {
            match self.names.get(other.as_str()) {
                Some(name) => names.push(name.clone()),
                None => self.note(
                    draft,
                    format!("`depends_on` names `{other}`, which is not among the services"),
                ),
            }
        }
        names
    }

    fn lifetime(&mut self, draft: &mut Draft<'_>) {
        let restart = take(&mut draft.fields, "restart");
        take_at(&mut draft.fields, "deploy.restart_policy");
        let mode = self.carry(draft, "deploy.mode", |it| {
            ["global", "replicated"]
                .into_iter()
                .find(|mode| *mode == it)
        });
        if draft.is_job {
            draft.args["kind"] = "Job".into();
            return self.note(
                draft,
                "is a Job: it runs to its end, and again whenever it changes",
            );
        }
        if restart == "no" || text(&restart).starts_with("on-failure") {
            self.note(draft, "is started again whenever it ends, despite `restart`. To run it once, set `kind: Job`");
        }
        if mode == Some("global") {
            draft.args["kind"] = "DaemonSet".into();
            return;
        }
        for path in ["scale", "deploy.replicas"] {
            let replicas = self.carry(draft, path, |it| it.parse::<u32>().ok());
            set(&mut draft.args, "replicas", replicas);
        }
    }

    fn image(&mut self, draft: &mut Draft<'_>) {
        let name = &self.names[draft.service];
        let mut image = text(&take(&mut draft.fields, "image")).to_owned();
        let is_built = !take(&mut draft.fields, "build").is_null();
        if image.is_empty() {
            let variable = format!("{}_IMAGE", name.replace('-', "_").to_uppercase());
            let default = format!("{}-{name}", self.project);
            self.variables
                .used
                .entry(variable.clone())
                .or_default()
                .value
                .get_or_insert(default);
            image = mark(&variable);
            let lack = if is_built {
                "`build` is not carried over"
            } else {
                "it has no image"
            };
            self.note(
                draft,
                format!("{lack}: push the image to a registry, and set the var {variable}"),
            );
        } else if is_built {
            self.note(draft, "`build` is not carried over: push the image to a registry that the cluster can pull from");
        }
        draft.container["image"] = self.variables.render(&image).into();
        let policy = self.carry(draft, "pull_policy", |it| match it {
            "always" => Some("Always"),
            "never" => Some("Never"),
            "missing" | "if_not_present" => Some("IfNotPresent"),
            _ => None,
        });
        set(&mut draft.container, "imagePullPolicy", policy);
    }

    fn report_the_rest(&mut self, draft: &Draft<'_>) {
        for path in fields::left_over(&draft.fields, &NESTED, "") {
            let way_on = WAYS_ON
                .iter()
                .find(|(key, _)| path.rsplit('.').next() == Some(key));
            let way_on = way_on.map(|(_, it)| format!(": {it}")).unwrap_or_default();
            self.note(draft, format!("`{path}` is not carried over{way_on}"));
        }
    }
}
