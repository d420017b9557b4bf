//! Keeps secrets out of the pod spec, which many more people can read than a Secret.

use lodestate_model::{Context, Error, Result, names};
use serde_json::{Value, json};

use super::pod::{Pod, containers_mut};
use crate::{Content, Kind, Volume, data, native::items};

/// Starts the names of the variables that stand for a secret in a command.
const VARIABLE: &str = "LODESTATE_SECRET_";

/// Fields that name things. A short secret such as `postgres` turns up in them by chance.
const NAMING: [&str; 12] = [
    "name",
    "image",
    "key",
    "labels",
    "matchLabels",
    "claimName",
    "secretName",
    "serviceAccountName",
    "mountPath",
    "subPath",
    "port",
    "workingDir",
];

impl Pod<'_> {
    /// Moves the secrets in variables, commands and arguments into a Secret, and refuses
    /// any others.
    pub(super) fn move_secrets(
        &mut self,
        cx: &mut Context<'_>,
        template: &mut Value,
    ) -> Result<()> {
        if !cx.is_secret(&template.to_string()) {
            return Ok(());
        }
        let slot = self.companion(Kind::SECRET, "-env");
        let mut content = Content::default();
        for container in template
            .get_mut("spec")
            .into_iter()
            .flat_map(containers_mut)
        {
            let variables = items(&container["env"])
                .iter()
                .filter_map(|variable| variable["name"].as_str());
            let mover = Mover {
                cx,
                secret: slot.resource().name(),
                container: container["name"].as_str().unwrap_or_default().to_owned(),
                references: variables.map(|name| format!("$({name})")).collect(),
                content: &mut content,
                added: Vec::new(),
            };
            mover.empty(container);
        }
        if let Some(path) = find_secret(cx, "", template) {
            return Err(Error::new(format!(
                "the pod's `{path}` holds a secret, which anyone who can see the pod could read: \
                 pass it in `environment` or `files` instead"
            )));
        }
        if !content.is_empty()
            && let Volume::Secret(secret) = data::derive(cx, &slot, &content, &content)?
        {
            self.uses(&secret)?;
        }
        Ok(())
    }
}

/// Moves one container's secrets.
struct Mover<'a, 'cx> {
    cx: &'a Context<'cx>,
    secret: &'a str,
    container: String,
    /// How the container's variables are referred to, as in `$(HOME)`.
    references: Vec<String>,
    content: &'a mut Content,
    added: Vec<Value>,
}

impl Mover<'_, '_> {
    fn empty(mut self, container: &mut Value) {
        for variable in container
            .get_mut("env")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let (Some(name), Some(text)) = (variable["name"].as_str(), variable["value"].as_str())
            else {
                continue;
            };
            if self.cx.is_secret_in(name, text) {
                *variable = match self.next_reference(text) {
                    Some(_) => json!({"name": name, "value": self.substitute(text)}),
                    None => self.store(name, text),
                };
            }
        }
        for field in ["command", "args"] {
            for word in container
                .get_mut(field)
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
            {
                if let Some(text) = word
                    .as_str()
                    .filter(|text| self.cx.is_secret_in(field, text))
                {
                    *word = self.substitute(text).into();
                }
            }
        }
        if !self.added.is_empty() {
            // A variable can only refer to those before it.
            self.added.extend_from_slice(items(&container["env"]));
            container["env"] = self.added.into();
        }
    }

    /// A variable whose value is kept in the Secret.
    fn store(&mut self, name: &str, text: &str) -> Value {
        let plain = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        let key = format!(
            "{}.{}",
            self.container,
            if plain {
                name.to_owned()
            } else {
                names::digest(&name.into())
            }
        );
        self.content.text.insert(key.clone(), text.to_owned());
        json!({"name": name, "valueFrom": {"secretKeyRef": {"name": self.secret, "key": key}}})
    }

    /// `text` with references to new variables in place of its secret parts. Its own
    /// references stay, because the kubelet does not expand them in a value that comes
    /// from a Secret.
    fn substitute(&mut self, mut text: &str) -> String {
        let mut public = String::new();
        while !text.is_empty() {
            let (start, end) = self
                .next_reference(text)
                .unwrap_or((text.len(), text.len()));
            if self.cx.is_secret(&text[..start]) {
                let earlier = self.references.iter().filter(|it| it.contains(VARIABLE));
                let name = format!("{VARIABLE}{}", earlier.count() + self.added.len() + 1);
                let variable = self.store(&name, &text[..start]);
                self.added.push(variable);
                public.push_str(&format!("$({name})"));
            } else {
                public.push_str(&text[..start]);
            }
            public.push_str(&text[start..end]);
            text = &text[end..];
        }
        public
    }

    fn next_reference(&self, text: &str) -> Option<(usize, usize)> {
        let span = |reference: &String| {
            text.find(reference)
                .map(|start| (start, start + reference.len()))
        };
        self.references.iter().filter_map(span).min()
    }
}

/// The dotted path of the first text in `value` that holds a secret. `field` is the key
/// that it stands under.
fn find_secret(cx: &Context<'_>, field: &str, value: &Value) -> Option<String> {
    let under = |step: &dyn std::fmt::Display, field: &str, inner: &Value| {
        find_secret(cx, field, inner).map(|rest| {
            if rest.is_empty() {
                step.to_string()
            } else {
                format!("{step}.{rest}")
            }
        })
    };
    match value {
        Value::String(text) => cx.is_secret_in(field, text).then(String::new),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| under(&index, field, item)),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| !NAMING.contains(&name.as_str()))
            .find_map(|(name, inner)| {
                // The args have a variable's value under its name.
                let variable = value["name"]
                    .as_str()
                    .filter(|_| field == "env" && name == "value");
                under(name, variable.unwrap_or(name), inner)
            }),
        _ => None,
    }
}
