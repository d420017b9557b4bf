//! What any instance may set, whatever its type.

use std::time::Duration;

use jiff::SignedDuration;
use serde::Deserialize;

use super::{Expander, frame::Frame, members::Member};
use crate::{
    names,
    project::{
        Awaited, Diagnostic, SYNTAX, Settings, WaitFor,
        expr::{Expr, Field},
        syntax::{Former, SettingFields},
    },
};

impl Expander<'_> {
    /// The member's own settings over those of its composite; `None` if they are unknown.
    pub(super) fn settings(
        &mut self,
        member: &Member<'_>,
        parent: &Settings,
        frame: &Frame,
    ) -> Option<Settings> {
        let declaration = member.declaration;
        let written = SYNTAX
            .settings
            .iter()
            .filter_map(|name| Some((name, declaration.node.get(name)?)));
        let fields: Vec<_> = written
            .map(|(name, node)| Field::new(name, self.resolve(node, frame)))
            .collect();
        let written = self.check(&Expr::map(&declaration.span, fields), self.settings, &[]);
        let own = self.constant(&written, "an instance's settings")?;
        // Typing has reported whatever would fail here. The pattern makes a new field's
        // meaning compulsory.
        let SettingFields {
            timeout,
            fail_after,
            wait,
            wait_for,
            protect,
            renamed_from,
            ignore_fields,
        } = SettingFields::deserialize(own).ok()?;
        let mut fail = |path: &[&str], message: String, help: &str| {
            let path: Vec<_> = path.iter().map(|part| (*part).to_owned()).collect();
            self.problems.report(
                written
                    .nearest(&path)
                    .blame(Diagnostic::new(message).help(help))
                    .about(path),
            );
        };

        let mut settings = parent.clone();
        for (name, text, setting) in [
            ("timeout", timeout, &mut settings.timeout),
            ("failAfter", fail_after, &mut settings.fail_after),
        ] {
            let Some(text) = text else { continue };
            match duration(&text) {
                Some(given) => *setting = Some(given),
                None => fail(
                    &[name],
                    format!("`{name}` must be a duration"),
                    "write `90s`, `5m` or `1h30m`",
                ),
            }
        }
        settings.no_wait = wait.map_or(parent.no_wait, |wait| !wait);
        settings.protect = protect.unwrap_or(parent.protect);
        for (index, ignored) in ignore_fields.iter().enumerate() {
            for (at, path) in ignored
                .paths
                .iter()
                .enumerate()
                .filter(|(_, path)| !path.starts_with('/'))
            {
                let help =
                    "write it with slashes, as in `/spec/replicas`; a `/` inside a key is `~1`";
                let place = ["ignoreFields", &index.to_string(), "paths", &at.to_string()];
                fail(&place, format!("`{path}` is not a JSON pointer"), help);
            }
        }
        settings.ignore_fields.extend(ignore_fields);
        for inherited in &mut settings.wait_for {
            inherited.is_only_for_own = true;
        }
        for (index, rule) in wait_for.into_iter().enumerate() {
            if let Some((message, help)) = fault_of(&rule) {
                fail(&["waitFor", &index.to_string()], message.to_owned(), help);
            }
            settings.wait_for.push(Awaited {
                rule,
                is_only_for_own: false,
            });
        }

        // The members of a renamed group keep their items' suffixes.
        let suffix = &member.name[declaration.key.len()..];
        settings.item_suffixes = [&parent.item_suffixes[..], &[suffix.to_owned()]].concat();
        let key = &*declaration.key;
        let is_only_member = frame.members(key).len() == 1;
        let former = match renamed_from {
            // It has gained `forEach`.
            Some(Former::Name(old)) if old == key && is_only_member => Some(old),
            Some(Former::Name(old)) => Some(format!("{old}{suffix}")),
            Some(Former::ByItem(_)) if suffix.is_empty() => {
                let message = "`renamedFrom` is a map, but there is no `forEach`".to_owned();
                fail(&["renamedFrom"], message, "give its former name");
                None
            }
            Some(Former::ByItem(mut by_item)) => by_item.remove(&suffix[1..]),
            None => None,
        };
        match &former {
            Some(old) if !old.split('/').all(names::is_label) => {
                fail(
                    &["renamedFrom"],
                    format!("`{old}` cannot be the name of an instance"),
                    "give its former name",
                );
            }
            Some(old) if *old != member.name && old != key && frame.names.contains_key(old) => {
                let help = "a renamed instance keeps its objects' names, so give the other instance a new name";
                fail(
                    &["renamedFrom"],
                    format!("there still is an instance called `{old}`"),
                    help,
                );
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
            (Some(parent), former) => Some(format!(
                "{parent}/{}",
                former.as_ref().unwrap_or(&member.name)
            )),
            (None, former) => former
                .filter(|old| *old != member.name)
                .map(|old| frame.full_name(&old)),
        };
        Some(settings)
    }

    /// A composite's own `rules` may be about an object that no child has. Its last child, which
    /// no other waits for, waits for that. The children are the drafts from `first` on.
    pub(super) fn leave_to_last_child(&mut self, rules: &[Awaited], first: usize) {
        let last = self.units[first..]
            .last_mut()
            .and_then(|it| it.instance.as_mut());
        let inherited = last.into_iter().flat_map(|it| &mut it.settings.wait_for);
        for (inherited, own) in inherited.zip(rules) {
            inherited.is_only_for_own = own.is_only_for_own;
        }
    }
}

/// What is wrong with `rule`, and the way on.
fn fault_of(rule: &WaitFor) -> Option<(&'static str, &'static str)> {
    const FORMS: &str = "write `condition: Ready`, or `path: /status/phase` and `equals: Running`";
    Some(match (&rule.condition, &rule.path, &rule.equals) {
        (Some(_), Some(_), _) => (
            "this has both `condition` and `path`",
            "make it two entries",
        ),
        (None, None, _) => ("this does not say what to wait for", FORMS),
        (None, Some(_), None) => ("`path` needs `equals`", FORMS),
        (None, Some(path), _) if !path.starts_with('/') => (
            "`path` is not a JSON pointer",
            "write it with slashes, as in `/status/phase`; a `/` inside a key is `~1`",
        ),
        _ => return None,
    })
}

fn duration(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}
