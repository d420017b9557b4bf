//! What a service runs, and how: its command, variables, health check, limits and privileges.

use std::{collections::BTreeMap, path::Path};

use serde_json::{Value, json};

use super::{
    fields::{flag, listed, push, quantity, seconds, set, take, take_at},
    service::{Converter, Draft},
    variables::{Part, Variables, mark, marks, parts},
};
use crate::{
    env_file,
    json::{entries, items, text},
    project::Files,
};

/// Docker's, where Kubernetes has one second.
const HEALTH_TIMEOUT: i64 = 30;

/// An env file stays one. But Compose fills in the variables in it, and Lodestate does not, so
/// the lines that have any join `environment`. One that takes only variables of the shell and of
/// `.env` does so as it is written. Any other is a secret, since env files are not committed.
pub(super) fn fill_in_from_env_files(
    service: &mut Value,
    variables: &mut Variables,
    files: &dyn Files,
) {
    let mut templates = serde_json::Map::new();
    let mut known = variables.all_known().clone();
    let mut earlier = BTreeMap::new();
    for file in items(&service["env_file"]) {
        let path = Path::new(text(&file["path"]));
        let bytes = files.read(path).unwrap_or_default();
        let plain = env_file::parse(&bytes).unwrap_or_default();
        let filled = env_file::interpolated(&bytes, &known).unwrap_or_default();
        for (name, written) in plain {
            templates.shift_remove(&name);
            let value = filled.get(&name);
            if value == Some(&written) {
                continue;
            }
            let template = match value.filter(|it| !variables.explain(&written, it)) {
                Some(value) => {
                    let file = path.file_name().unwrap_or_default().to_string_lossy();
                    Some(variables.conceal(&name, value, format!("`{name}` in {file}, filled in")))
                }
                None => variables.interpolate(&written),
            };
            templates.extend(template.map(|it| (name, it.into())));
        }
        earlier.extend(filled);
        known = earlier.clone();
        known.extend(variables.all_known().clone());
    }
    for (name, template) in templates {
        if service["environment"][&name].is_null() {
            service["environment"][&name] = template;
        }
    }
}

fn is_for_host(variable: &str) -> bool {
    ["HOST", "SERVER", "ADDR"]
        .iter()
        .any(|it| variable.to_uppercase().contains(it))
}

impl Converter<'_> {
    /// Compose's `entrypoint` is Kubernetes' `command`, and its `command` is `args`.
    pub(super) fn command(&mut self, draft: &mut Draft<'_>) {
        let entrypoint = self.words(draft, "entrypoint");
        let command = self.words(draft, "command");
        let (entrypoint, command) = match (entrypoint, command) {
            // An empty entrypoint takes that of the image away.
            (Some(none), command) if none.is_empty() => (command, None),
            both => both,
        };
        if entrypoint.is_none() && command.as_ref().is_some_and(Vec::is_empty) {
            self.note(
                draft,
                "an empty `command` is not carried over: give the image's entrypoint as `command`",
            );
        }
        set(&mut draft.container, "command", entrypoint);
        set(&mut draft.container, "args", command);
        let folder = take(&mut draft.fields, "working_dir");
        set(
            &mut draft.container,
            "workingDir",
            folder.as_str().map(|it| self.variables.render(it)),
        );
        for (theirs, ours) in [("tty", "tty"), ("stdin_open", "stdin")] {
            let is_on = self.carry(draft, theirs, flag).filter(|it| *it);
            set(&mut draft.container, ours, is_on);
        }
        let grace = self.carry(draft, "stop_grace_period", seconds);
        set(&mut draft.pod, "terminationGracePeriodSeconds", grace);
    }

    /// Text is split as by a shell, though none runs it.
    fn words(&mut self, draft: &mut Draft<'_>, key: &str) -> Option<Vec<String>> {
        let words = match &draft.fields[key] {
            Value::String(line) => {
                let splits = |value: &str| {
                    value.is_empty()
                        || value.contains(|it: char| it.is_whitespace() || "'\"\\".contains(it))
                };
                // To Compose a `#` starts no comment.
                let line = self.variables.fill(line, splits).replace('#', "\u{FDD3}");
                shlex::split(&line)?
                    .iter()
                    .map(|it| it.replace('\u{FDD3}', "#"))
                    .collect()
            }
            Value::Array(words) => Vec::from_iter(words.iter().map(|it| text(it).to_owned())),
            _ => return None,
        };
        take(&mut draft.fields, key);
        Some(
            words
                .iter()
                .map(|it| self.argument(draft, it, false))
                .collect(),
        )
    }

    /// A word of a command, or a variable's value.
    fn argument(&mut self, draft: &Draft<'_>, word: &str, is_host: bool) -> String {
        let word = self.with_new_hosts(draft, word, is_host);
        self.variables.render_for_kubelet(&word)
    }

    pub(super) fn environment(&mut self, draft: &mut Draft<'_>) {
        let mut paths = Vec::new();
        for file in listed(take(&mut draft.fields, "env_file")) {
            let path = self.written_path(text(&file["path"]));
            let read = self.invocation.files.read(Path::new(text(&file["path"])));
            match read.map(|it| env_file::parse(&it)) {
                _ if marks(&path).next().is_some() => {
                    self.note(
                        draft,
                        "an `env_file` is left out, since its path has a variable that is not set",
                    );
                    continue;
                }
                Err(_) if file["required"] == "false" => {
                    self.note(
                        draft,
                        format!("the optional `env_file` {path} does not exist, and is left out"),
                    );
                    continue;
                }
                Err(_) => self.note(
                    draft,
                    format!("the `env_file` {path} does not exist, and a plan needs it"),
                ),
                Ok(Err(error)) => self.note(
                    draft,
                    format!("the `env_file` {path} has to be mended: {error}"),
                ),
                Ok(Ok(_)) if file["format"] == "raw" => self.note(
                    draft,
                    format!("quotes in the `env_file` {path} are taken off, despite `format`"),
                ),
                Ok(Ok(variables)) => self.note_old_hosts(draft, &path, &variables),
            }
            paths.push(path);
        }
        match &paths[..] {
            [only] => draft.container["envFile"] = only.as_str().into(),
            _ => set(&mut draft.container, "envFiles", Some(paths)),
        }
        for (name, value) in entries(&take(&mut draft.fields, "environment")) {
            let key = self.variables.render(name);
            draft.container["environment"][key] =
                self.argument(draft, text(value), is_for_host(name)).into();
        }
    }

    /// An env file is not rewritten, so its hosts that are renamed are for the user to mend.
    fn note_old_hosts(
        &mut self,
        draft: &Draft<'_>,
        path: &str,
        variables: &BTreeMap<String, String>,
    ) {
        for (name, value) in variables {
            let is_used = draft.fields["environment"][name].is_null();
            if is_used && self.with_new_hosts(draft, value, is_for_host(name)) != *value {
                self.note(
                    draft,
                    format!("`{name}` in {path} has the old name of a service: write the new one"),
                );
            }
        }
    }

    /// Docker restarts no container for its health, so that becomes readiness.
    pub(super) fn health(&mut self, draft: &mut Draft<'_>) {
        let test = take_at(&mut draft.fields, "healthcheck.test");
        let words = Vec::from_iter(items(&test).iter().map(text));
        if self.carry(draft, "healthcheck.disable", flag) == Some(true) || words == ["NONE"] {
            take(&mut draft.fields, "healthcheck");
            return;
        }
        let has_secret = words.iter().any(|it| self.variables.has_secret(it));
        let command = match (test.as_str(), &words[..]) {
            (Some(script), _) => self.in_shell(draft, script),
            (_, ["CMD-SHELL", script @ ..]) => self.in_shell(draft, &script.join(" ")),
            (_, ["CMD", words @ ..]) if has_secret => {
                let quoted = words.iter().map(|it| self.quoted(it));
                self.in_shell(draft, &Vec::from_iter(quoted).join(" "))
            }
            (_, ["CMD", words @ ..]) => words.iter().map(|it| self.argument(draft, it, false)).collect(),
            _ if draft.fields["healthcheck"].is_null() => return,
            _ => return self.note(draft, "the `healthcheck` has no `test` of its own, and Kubernetes runs none from an image"),
        };
        let mut probe = json!({"exec": {"command": command}});
        let positive = |text: &str| seconds(text).filter(|it| *it > 0);
        set(
            &mut probe,
            "periodSeconds",
            self.carry(draft, "healthcheck.interval", positive),
        );
        let timeout = self.carry(draft, "healthcheck.timeout", positive);
        set(
            &mut probe,
            "timeoutSeconds",
            timeout.or(Some(HEALTH_TIMEOUT)),
        );
        let retries = self.carry(draft, "healthcheck.retries", |it| {
            it.parse::<u32>().ok().filter(|it| *it > 0)
        });
        set(&mut probe, "failureThreshold", retries);
        // A pod that has not been ready yet is only waited for, which is what these ask.
        take_at(&mut draft.fields, "healthcheck.start_period");
        take_at(&mut draft.fields, "healthcheck.start_interval");
        if !draft.is_job {
            draft.container["readinessProbe"] = probe;
        }
    }

    /// `word` for a shell. A secret in it is quoted when it becomes a variable.
    fn quoted(&self, word: &str) -> String {
        let word = self.variables.fill(word, |_| true);
        let part = |part| match part {
            Part::Text(text) => shlex::try_quote(text).unwrap_or_default().into_owned(),
            Part::Mark(name) => mark(name),
        };
        match word.is_empty() {
            true => "''".to_owned(),
            false => parts(&word).map(part).collect(),
        }
    }

    /// The command that runs `script`. Anyone who sees a pod sees its probe, so a secret comes
    /// from a variable of the container.
    fn in_shell(&mut self, draft: &mut Draft<'_>, script: &str) -> Vec<String> {
        let mut public = String::new();
        for part in parts(script) {
            match part {
                Part::Text(text) => public += text,
                Part::Mark(name) if !self.variables.is_secret(name) => public += &mark(name),
                Part::Mark(name) => {
                    let reference = self.variables.render(&mark(name));
                    let same = entries(&draft.container["environment"])
                        .find(|(_, it)| **it == reference)
                        .map(|(it, _)| it.clone());
                    let variable = same.unwrap_or_else(|| format!("HEALTHCHECK_{name}"));
                    draft.container["environment"][&variable] = reference.into();
                    public += &match open_quote(&public) {
                        Some('\'') => format!("'\"${{{variable}}}\"'"),
                        Some(_) => format!("${{{variable}}}"),
                        None => format!("\"${{{variable}}}\""),
                    };
                }
            }
        }
        vec![
            "sh".to_owned(),
            "-c".to_owned(),
            self.argument(draft, &public, false),
        ]
    }

    pub(super) fn limits(&mut self, draft: &mut Draft<'_>) {
        let cores = |text: &str| {
            text.parse::<f64>()
                .ok()
                .filter(|it| *it > 0.0)
                .map(|_| text.to_owned())
        };
        for (theirs, ours) in [
            ("mem_limit", "limits.memory"),
            ("mem_reservation", "requests.memory"),
            ("cpus", "limits.cpu"),
            ("deploy.resources.limits.memory", "limits.memory"),
            ("deploy.resources.limits.cpus", "limits.cpu"),
            ("deploy.resources.reservations.memory", "requests.memory"),
            ("deploy.resources.reservations.cpus", "requests.cpu"),
        ] {
            let read: &dyn Fn(&str) -> Option<String> = if ours.ends_with("cpu") {
                &cores
            } else {
                &quantity
            };
            let amount = self.carry(draft, theirs, read);
            set(&mut draft.container, &format!("resources.{ours}"), amount);
        }
        // Kubernetes would reserve all that a container may use, and Docker reserves nothing.
        let resources = &draft.container["resources"];
        if !resources["limits"]["cpu"].is_null() && resources["requests"]["cpu"].is_null() {
            set(&mut draft.container, "resources.requests.cpu", Some("0"));
        }
    }

    pub(super) fn privileges(&mut self, draft: &mut Draft<'_>) {
        let id = |text: &str| {
            if text == "root" {
                Some(0)
            } else {
                text.parse::<u32>().ok()
            }
        };
        let ids = self.carry(draft, "user", |it| match it.split_once(':') {
            Some((user, group)) => Some((id(user)?, Some(id(group)?))),
            None => Some((id(it)?, None)),
        });
        let mut context = Value::Null;
        set(&mut context, "runAsUser", ids.map(|(user, _)| user));
        set(&mut context, "runAsGroup", ids.and_then(|(_, group)| group));
        for (theirs, ours) in [
            ("privileged", "privileged"),
            ("read_only", "readOnlyRootFilesystem"),
        ] {
            set(
                &mut context,
                ours,
                self.carry(draft, theirs, flag).filter(|it| *it),
            );
        }
        for (theirs, ours) in [("cap_add", "add"), ("cap_drop", "drop")] {
            for name in listed(take(&mut draft.fields, theirs)) {
                let name = self
                    .variables
                    .render(text(&name).trim_start_matches("CAP_"));
                push(&mut context["capabilities"], ours, name.into());
            }
        }
        let mut options = listed(take(&mut draft.fields, "security_opt"));
        let bars_escalation = |it: &mut Value| {
            text(it)
                .trim_end_matches("true")
                .trim_end_matches([':', '='])
                == "no-new-privileges"
        };
        if options.extract_if(.., bars_escalation).count() > 0 && context["privileged"].is_null() {
            context["allowPrivilegeEscalation"] = false.into();
        }
        set(&mut draft.fields, "security_opt", Some(options));
        set(
            &mut draft.container,
            "securityContext",
            Some(context).filter(|it| !it.is_null()),
        );
        for (theirs, ours) in [("pid", "hostPID"), ("ipc", "hostIPC")] {
            let is_hosts = self.carry(draft, theirs, |it| (it == "host").then_some(true));
            set(&mut draft.pod, ours, is_hosts);
        }
    }
}

/// The quote that a shell is inside of at the end of `script`.
fn open_quote(script: &str) -> Option<char> {
    let mut open = None;
    let mut letters = script.chars();
    while let Some(letter) = letters.next() {
        match (open, letter) {
            (None | Some('"'), '\\') => drop(letters.next()),
            (None, '\'' | '"') => open = Some(letter),
            (Some(quote), _) if quote == letter => open = None,
            _ => {}
        }
    }
    open
}
