//! Volumes, bind mounts, configs and secrets.
//!
//! A bind mount can be data or configuration, and Compose does not say which. What is only
//! read, or goes where configuration does, becomes `files`. All else that is writable is data.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    fields::{flag, left_over, listed, push, quantity, set, take, take_at},
    service::{Converter, Draft},
    variables::{Part, mark, marks, parts},
};
use crate::{
    credentials,
    import::{label, literal},
    json::{entries, text},
};

const CLAIM_SIZE: &str = "5Gi";
/// What a ConfigMap holds.
const MOST_BYTES: usize = 1 << 20;
const MOST_FILES: usize = 500;
/// Where programs only read.
const FOR_CONFIGURATION: [&str; 5] = [
    "/etc/",
    "/usr/share/",
    "/usr/local/etc/",
    "/usr/local/apache2/",
    "/docker-entrypoint",
];
/// Those of them in which well-known images keep data all the same.
const WITH_DATA: [&str; 5] = [
    "/data",
    "letsencrypt",
    "/etc/pihole",
    "/etc/gitlab",
    "/etc/wireguard",
];
/// What only means something as the node's own.
const OF_THE_NODE: [&str; 7] = [
    "/proc",
    "/sys",
    "/dev",
    "/lib/modules",
    "/etc/localtime",
    "/etc/timezone",
    "/var/log",
];

/// What a path on disk holds.
#[derive(Default)]
pub(super) struct Survey {
    is_file: bool,
    size: usize,
    /// One for each file, as far as a ConfigMap would hold them.
    pub(super) texts: Vec<String>,
}

/// Words in the names of folders that are beside the code, and are none.
const WRITTEN_TO: [&str; 4] = ["data", "media", "storage", "upload"];

impl Survey {
    fn fits(&self) -> bool {
        self.size <= MOST_BYTES && (1..=MOST_FILES).contains(&self.texts.len())
    }
}

/// For a path that cannot be looked at.
fn is_file_name(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|it| it != "d")
}

impl Converter<'_> {
    pub(super) fn mounts(&mut self, draft: &mut Draft<'_>) {
        for (target, volume) in entries(&take(&mut draft.fields, "volumes")) {
            let mut volume = volume.clone();
            let [sort, source, read_only] =
                ["type", "source", "read_only"].map(|it| take(&mut volume, it));
            let source = self.variables.fill(text(&source), |_| true);
            let is_read_only = self.is_on(&read_only);
            match text(&sort) {
                _ if !target.starts_with('/') || marks(target).next().is_some() => {
                    self.note(draft, "an entry of `volumes` is not carried over, since it has no absolute path in the container");
                }
                "tmpfs" => self.scratch(draft, target, quantity(text(&take_at(&mut volume, "tmpfs.size")))),
                "bind" => self.bind(draft, target, &source, is_read_only),
                "volume" if source.is_empty() => self.anonymous(draft, target),
                "volume" => self.claim(draft, target, &source, is_read_only),
                _ => self.note(draft, format!("the volume at {target} is not carried over, since its `type` has no counterpart")),
            }
            for option in left_over(&volume, &["tmpfs", "bind", "volume"], "") {
                self.note(
                    draft,
                    format!("`{option}` of the volume at {target} is not carried over"),
                );
            }
        }
        for entry in listed(take(&mut draft.fields, "tmpfs")) {
            let entry = self.variables.fill(text(&entry), |_| true);
            let (target, options) = entry.split_once(':').unwrap_or((&entry, ""));
            self.scratch(
                draft,
                target,
                options
                    .split(',')
                    .find_map(|it| quantity(it.strip_prefix("size=")?)),
            );
        }
        if let Some(size) = self.carry(draft, "shm_size", quantity) {
            self.scratch(draft, "/dev/shm", Some(size));
        }
        for section in ["configs", "secrets"] {
            for entry in listed(take(&mut draft.fields, section)) {
                self.file(draft, section, &entry);
            }
        }
        // Docker gives a new volume the owner that the image has there.
        let context = &draft.container["securityContext"];
        let group = context["runAsGroup"]
            .as_u64()
            .or(context["runAsUser"].as_u64());
        let group = group.filter(|it| *it > 0 && !draft.args["storage"].is_null());
        set(&mut draft.pod, "securityContext.fsGroup", group);
    }

    fn is_on(&self, switch: &Value) -> bool {
        flag(&self.variables.fill(text(switch), |_| true)) == Some(true)
    }

    fn scratch(&mut self, draft: &mut Draft<'_>, target: &str, size: Option<String>) {
        let mut settings = json!({"medium": "Memory"});
        set(&mut settings, "sizeLimit", size);
        draft.args["storage"][self.variables.render(target)] = json!({"emptyDir": settings});
    }

    fn anonymous(&mut self, draft: &mut Draft<'_>, target: &str) {
        // The usual way to keep a folder of the image from a bind mount around it.
        let mut all = entries(&self.services[draft.service]["volumes"]);
        if all.any(|(other, it)| it["type"] == "bind" && Path::new(target).starts_with(other)) {
            return self.note(
                draft,
                format!("the volume at {target} is left out, so that the image's own folder shows"),
            );
        }
        self.claim(draft, target, "", false);
    }

    fn bind(&mut self, draft: &mut Draft<'_>, target: &str, source: &str, is_read_only: bool) {
        let path = Path::new(source);
        let written = self.variables.render(&self.written_path(source));
        let is_the_nodes = source == "/" || OF_THE_NODE.iter().any(|it| path.starts_with(it));
        if source.ends_with(".sock") {
            return self.note(
                draft,
                format!(
                    "the socket {source} is not carried over: a node runs no Docker, or has another"
                ),
            );
        }
        if !self.is_in_project(path) && (is_the_nodes || (is_read_only && source.starts_with('/')))
        {
            draft.args["storage"][literal(target)] =
                json!({"hostPath": literal(source), "readOnly": true});
            return self.note(
                draft,
                format!("{source} is now that of the pod's node, and read-only"),
            );
        }
        let survey = if self.is_in_project(path) {
            self.survey(path)
        } else {
            Survey::default()
        };
        let context = self.services[draft.service]["build"]["context"].as_str();
        let in_context = context.and_then(|it| path.strip_prefix(it).ok()?.to_str());
        let is_code = !target.starts_with("/var/lib/")
            && in_context.is_some_and(|inner| !WRITTEN_TO.iter().any(|it| inner.contains(it)));
        if !survey.is_file && !survey.texts.is_empty() && is_code && !self.is_only_read(source) {
            let written = if written.is_empty() { "." } else { &written };
            return self.note(
                draft,
                format!("the mount of {written} is left out, since the image is built from that. If it is written to, make it `storage`"),
            );
        }
        if survey.is_file || (self.is_only_read(source) && !survey.texts.is_empty()) {
            if !survey.fits() {
                return self.note(draft, format!("{written} is not carried over, since it is too large for `files`: put it into the image"));
            }
            let mut from = json!({"from": if written.is_empty() { "." } else { &written }});
            let has_credential = survey
                .texts
                .iter()
                .any(|it| !credentials::within(it).is_empty());
            set(&mut from, "secret", has_credential.then_some(true));
            draft.args["files"][literal(target)] = from;
            if !is_read_only {
                self.note(
                    draft,
                    format!("{target} is now read-only. If it is written to, make it `storage`"),
                );
            }
        } else if is_file_name(target) && is_file_name(source) {
            self.note(draft, format!("the file for {target} is not carried over, since the project's folder lacks it: add it to `files`"));
        } else {
            self.claim(draft, target, source, is_read_only);
        }
    }

    /// Whether it is in the folder of the Compose file, or beside that.
    pub(super) fn is_in_project(&self, path: &Path) -> bool {
        let folder = self.invocation.paths.first().and_then(|it| it.parent());
        let above = folder
            .and_then(Path::parent)
            .filter(|it| it.parent().is_some());
        above.or(folder).is_some_and(|it| path.starts_with(it))
    }

    /// The mounts of `source` in all services, by their targets.
    fn users(&self, source: &str) -> Vec<(&String, &Value)> {
        let all = self
            .services
            .values()
            .flat_map(|it| entries(&it["volumes"]));
        all.filter(|(_, it)| self.variables.fill(text(&it["source"]), |_| true) == source)
            .collect()
    }

    fn is_only_read(&self, source: &str) -> bool {
        self.users(source).iter().all(|(target, volume)| {
            let is_configuration = FOR_CONFIGURATION.iter().any(|it| target.starts_with(it));
            self.is_on(&volume["read_only"])
                || (is_configuration && !WITH_DATA.iter().any(|it| target.contains(it)))
        })
    }

    pub(super) fn survey(&self, path: &Path) -> Survey {
        let files = self.invocation.files;
        let mut survey = Survey::default();
        let mut open = vec![path.to_owned()];
        let mut folders = 0;
        while let Some(next) = open.pop() {
            if let Ok(entries) = files.list(&next) {
                open.extend(
                    entries
                        .into_iter()
                        .filter(|it| !it.ends_with(".git") && !it.ends_with(".gitkeep")),
                );
                folders += 1;
            } else if let Ok(content) = files.read(&next) {
                survey.is_file = next == path;
                survey.size += content.len();
                survey
                    .texts
                    .push(String::from_utf8_lossy(&content).into_owned());
            }
            if folders > MOST_FILES || (!survey.texts.is_empty() && !survey.fits()) {
                break;
            }
        }
        survey
    }

    /// `source` is a volume's name, a path, or nothing.
    fn claim(&mut self, draft: &mut Draft<'_>, target: &str, source: &str, is_read_only: bool) {
        let settings = &self.model["volumes"][source];
        let more = match ["external", "driver", "driver_opts"]
            .iter()
            .find(|it| !settings[it].is_null() && settings[it] != "local")
        {
            Some(key) => format!(", and its `{key}` is not carried over"),
            None => String::new(),
        };
        let plain = String::from_iter(parts(source).map(|part| match part {
            Part::Text(it) | Part::Mark(it) => it,
        }));
        let stem = label(plain.rsplit('/').next().unwrap_or_default());
        let path = literal(target);
        if source.is_empty() || (self.users(source).len() == 1 && !is_read_only) {
            draft.args["storage"][path] = CLAIM_SIZE.into();
            return self.note(
                draft,
                format!("{target} is a new, empty claim. Existing data is not copied{more}"),
            );
        }
        if !self.claims.contains_key(source) {
            let name = self.new_name(&stem, "volume");
            let claim =
                json!({"type": "k8s.persistent-volume-claim.v1", "args": {"size": CLAIM_SIZE}});
            self.instances.insert(name.clone(), claim);
            let message = format!(
                "`{name}` is a new, empty claim. Existing data is not copied{more}. Pods share it only on one node, \
                 unless it gets `accessModes: [ReadWriteMany]`"
            );
            self.note(draft, message);
            self.claims.insert(source.to_owned(), name);
        }
        let claim = format!("${{{{ {}.persistentVolumeClaim }}}}", self.claims[source]);
        match is_read_only {
            true => push(
                &mut draft.container,
                "volumeMounts",
                json!({"volume": claim, "mountPath": path, "readOnly": true}),
            ),
            false => draft.args["storage"][path] = json!({"claim": claim}),
        }
    }

    /// One of a service's `configs` or `secrets`.
    fn file(&mut self, draft: &mut Draft<'_>, section: &str, entry: &Value) {
        let name = text(&entry["source"]);
        let is_secret = section == "secrets";
        let target = entry["target"].as_str().unwrap_or(name);
        let folder = Path::new(if is_secret { "/run/secrets" } else { "/" });
        let target = self
            .variables
            .render(&folder.join(target).to_string_lossy());
        let definition = &self.model[section][name];
        let own_name = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let path = definition["file"]
            .as_str()
            .map(|it| self.variables.render(&self.written_path(it)));
        let content = definition["content"]
            .as_str()
            .filter(|it| credentials::within(it).is_empty());
        draft.args["files"][&target] = match (path, content) {
            (Some(path), _) if is_secret => {
                self.file_secrets
                    .insert(own_name.clone(), json!({"file": path}));
                format!("${{{{ secrets.{own_name} }}}}").into()
            }
            (Some(path), _) => json!({"from": path}),
            (None, Some(content)) if !is_secret => self.variables.render(content).into(),
            _ => {
                let variable = definition["environment"]
                    .as_str()
                    .map_or(own_name.to_uppercase(), str::to_owned);
                let used = self.variables.used.entry(variable.clone()).or_default();
                used.is_secret = true;
                used.written_at = definition["environment"]
                    .is_null()
                    .then(|| format!("`{name}` in `{section}`"));
                self.variables.render(&mark(&variable)).into()
            }
        };
        for key in ["uid", "gid", "mode"]
            .iter()
            .filter(|it| !entry[it].is_null())
        {
            self.note(draft, format!("`{key}` of {target} is not carried over: every user of the container can read it"));
        }
    }
}
