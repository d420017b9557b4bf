//! What any instance may set, whatever its type.

use std::time::Duration;

use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{Expander, frame::Frame, members::Member};
use crate::{
    names,
    project::{
        Diagnostic, IgnoredFields, Settings,
        expr::{Expr, Field},
    },
};

const FIELDS: [&str; 6] = ["ignoreFields", "timeout", "failAfter", "wait", "protect", "renamedFrom"];

pub(super) fn schema() -> Value {
    let (text, flag) = (json!({"type": "string"}), json!({"type": "boolean"}));
    let ignored =
        json!({"properties": {"kind": text, "name": text, "paths": {"items": text}}, "required": ["paths"]});
    json!({"properties": {
        "ignoreFields": {"items": ignored},
        "timeout": text,
        "failAfter": text,
        "wait": flag,
        "protect": flag,
        "renamedFrom": text,
    }})
}

impl Expander<'_> {
    /// The member's own settings over those of its composite; `None` if they are unknown.
    pub(super) fn settings(
        &mut self,
        member: &Member<'_>,
        parent: &Settings,
        frame: &Frame,
    ) -> Option<Settings> {
        let declaration = member.declaration;
        let written = FIELDS.iter().filter_map(|name| Some((name, declaration.node.get(name)?)));
        let fields: Vec<_> =
            written.map(|(name, node)| Field::new(name, self.resolve(node, frame))).collect();
        let written = self.check(&Expr::map(&declaration.span, fields), self.settings, &[]);
        let own = self.constant(&written, "an instance's settings")?;
        let mut fail = |path: &[&str], message: String, help: &str| {
            let path: Vec<_> = path.iter().map(|part| (*part).to_owned()).collect();
            self.problems
                .report(written.nearest(&path).blame(Diagnostic::new(message).help(help)).about(path));
        };

        let mut settings = parent.clone();
        for (name, setting) in [("timeout", &mut settings.timeout), ("failAfter", &mut settings.fail_after)] {
            match own[name].as_str().map(duration) {
                Some(None) => {
                    fail(&[name], format!("`{name}` must be a duration"), "write `90s`, `5m` or `1h30m`")
                }
                given => *setting = given.flatten().or(*setting),
            }
        }
        settings.no_wait = own["wait"].as_bool().map_or(parent.no_wait, |wait| !wait);
        settings.protect = own["protect"].as_bool().unwrap_or(parent.protect);
        for (index, ignored) in own["ignoreFields"].as_array().into_iter().flatten().enumerate() {
            let text = |value: &Value| value.as_str().map(str::to_owned);
            let paths: Vec<_> = ignored["paths"].as_array().into_iter().flatten().filter_map(text).collect();
            for (at, path) in paths.iter().enumerate().filter(|(_, path)| !path.starts_with('/')) {
                let help = "write it with slashes, as in `/spec/replicas`; a `/` inside a key is `~1`";
                let place = ["ignoreFields", &index.to_string(), "paths", &at.to_string()];
                fail(&place, format!("`{path}` is not a JSON pointer"), help);
            }
            settings.ignore_fields.push(IgnoredFields {
                kind: text(&ignored["kind"]),
                name: text(&ignored["name"]),
                paths,
            });
        }

        // The members of a renamed group keep their items' suffixes.
        let former =
            own["renamedFrom"].as_str().map(|old| format!("{old}{}", &member.name[declaration.key.len()..]));
        match &former {
            Some(old) if !old.split('/').all(names::is_label) => {
                fail(
                    &["renamedFrom"],
                    format!("`{old}` cannot be the name of an instance"),
                    "give its former name",
                );
            }
            Some(old) if *old != member.name && frame.names.contains_key(old) => {
                let help =
                    "a renamed instance keeps its objects' names, so give the other instance a new name";
                fail(&["renamedFrom"], format!("there still is an instance called `{old}`"), help);
            }
            Some(old) if !self.former_names.insert(frame.full_name(old)) => {
                fail(
                    &["renamedFrom"],
                    format!("two instances are renamed from `{old}`"),
                    "keep one `renamedFrom`",
                );
            }
            _ => {}
        }
        settings.renamed_from = match (&parent.renamed_from, former) {
            (Some(parent), former) => Some(format!("{parent}/{}", former.as_ref().unwrap_or(&member.name))),
            (None, former) => former.filter(|old| *old != member.name).map(|old| frame.full_name(&old)),
        };
        Some(settings)
    }
}

fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}
