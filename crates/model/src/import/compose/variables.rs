//! Compose's `${NAME}`, and the vars and secrets that those become.
//!
//! Interpolation leaves a *mark* in place of a variable: its name between two private
//! characters. Where a structure depends on it, that is resolved to its value. In text it is
//! rendered as a reference.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::{
    credentials,
    import::{Notes, literal},
};

const OPEN: char = '\u{FDD1}';
const CLOSE: char = '\u{FDD2}';
/// A dollar before a reference would escape that, so it is a var of this name.
const DOLLAR: &str = "dollar";

#[derive(Clone, Default)]
pub(super) struct Variable {
    /// None if it has to be given.
    pub(super) value: Option<String>,
    pub(super) is_secret: bool,
    /// Whether Compose does without it.
    pub(super) is_optional: bool,
    /// Where its value is written out, for a credential that was no variable.
    pub(super) written_at: Option<String>,
    is_rendered: bool,
}

pub(super) struct Variables {
    /// Those of the shell and of `.env`.
    known: BTreeMap<String, String>,
    pub(super) used: IndexMap<String, Variable>,
}

/// A part of a text.
pub(super) enum Part<'a> {
    Text(&'a str),
    Mark(&'a str),
}

pub(super) fn mark(name: &str) -> String {
    format!("{OPEN}{name}{CLOSE}")
}

pub(super) fn parts(text: &str) -> impl Iterator<Item = Part<'_>> {
    let all = text.split([OPEN, CLOSE]).enumerate();
    all.filter(|(_, it)| !it.is_empty())
        .map(|(index, it)| match index % 2 {
            0 => Part::Text(it),
            _ => Part::Mark(it),
        })
}

pub(super) fn marks(text: &str) -> impl Iterator<Item = &str> {
    parts(text).filter_map(|part| match part {
        Part::Mark(name) => Some(name),
        Part::Text(_) => None,
    })
}

impl Variables {
    pub(super) fn new(known: BTreeMap<String, String>) -> Self {
        let used = IndexMap::new();
        Self { known, used }
    }

    pub(super) fn known(&self, name: &str) -> Option<&str> {
        self.known.get(name).map(String::as_str)
    }

    pub(super) fn all_known(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.known
    }

    /// `text` with marks for its variables. None if a `${` has no end or no name.
    pub(super) fn interpolate(&mut self, mut text: &str) -> Option<String> {
        let mut marked = String::new();
        while let Some((before, rest)) = text.split_once('$') {
            marked += before;
            let (name, after) = split_name(rest);
            text = if let Some(after) = rest.strip_prefix('$') {
                marked.push('$');
                after
            } else if let Some(inner) = rest.strip_prefix('{') {
                let end = closing_brace(inner)?;
                marked += &self.expression(&inner[..end])?;
                &inner[end + 1..]
            } else {
                marked += &if name.is_empty() {
                    "$".to_owned()
                } else {
                    self.refer(name)
                };
                after
            };
        }
        Some(marked + text)
    }

    /// What stands between `${` and `}`.
    fn expression(&mut self, expression: &str) -> Option<String> {
        let (name, rest) = Some(split_name(expression)).filter(|(name, _)| !name.is_empty())?;
        let operation = rest.strip_prefix(':').unwrap_or(rest);
        let counts_empty = operation.len() == rest.len();
        let is_set = self
            .known(name)
            .is_some_and(|it| counts_empty || !it.is_empty());
        Some(match operation.split_at_checked(1).unwrap_or_default() {
            ("", _) if rest.is_empty() => self.refer(name),
            ("?", _) => self.refer(name),
            ("-", _) if is_set => self.refer(name),
            ("-", default) => {
                let default = self.interpolate(default)?;
                self.with_default(name, default)
            }
            ("+", other) if is_set => self.interpolate(other)?,
            ("+", _) => String::new(),
            _ => return None,
        })
    }

    fn refer(&mut self, name: &str) -> String {
        let value = self.known(name).map(str::to_owned);
        let own = value
            .as_ref()
            .map_or_else(|| name.to_owned(), |it| self.name_for(name, it));
        let variable = self.used.entry(own.clone()).or_insert(Variable {
            is_secret: own != name && credentials::may_be_name(name),
            written_at: (own != name).then(|| format!("`{name}` for an included file")),
            value,
            ..Variable::default()
        });
        variable.is_optional = false;
        mark(&own)
    }

    /// `name`, with a number if it has another value elsewhere, as in an included file.
    fn name_for(&self, name: &str, value: &str) -> String {
        let numbered = (2..).map(|number| format!("{name}_{number}"));
        let mut names = std::iter::once(name.to_owned()).chain(numbered);
        let is_free = |it: &String| {
            let used = self.used.get(it).map(|it| it.value.as_deref());
            used.or(self.known(it).map(Some))
                .is_none_or(|it| it == Some(value))
        };
        names.find(is_free).unwrap_or_default()
    }

    /// The mark of a secret that has this `value`, which is `written_at` some place.
    pub(super) fn conceal(&mut self, name: &str, value: &str, written_at: String) -> String {
        let name = self.name_for(name, value);
        let variable = self.used.entry(name.clone()).or_default();
        variable.value = Some(value.to_owned());
        variable.is_secret = true;
        variable.written_at = Some(written_at);
        mark(&name)
    }

    /// Whether `written` has variables, and those that are known make `value` of it.
    pub(super) fn explain(&self, written: &str, value: &str) -> bool {
        let mut trial = Self::new(self.known.clone());
        let marked = trial.interpolate(written).unwrap_or_default();
        let filled = trial.fill(&marked, |_| true);
        let set = parts(&filled).filter_map(|part| match part {
            Part::Text(text) => Some(text),
            Part::Mark(_) => None,
        });
        !trial.used.is_empty() && String::from_iter(set) == value
    }

    /// For a container's variable that has a name and no value, and so gets the shell's if there is one.
    pub(super) fn pass_on(&mut self, name: &str) -> String {
        let value = self.known(name).map(str::to_owned);
        let is_optional = value.is_none();
        self.used.entry(name.to_owned()).or_insert(Variable {
            value,
            is_optional,
            ..Variable::default()
        });
        mark(name)
    }

    /// The first default becomes the var's value. Any other is written out.
    fn with_default(&mut self, name: &str, default: String) -> String {
        if marks(&default).next().is_some() {
            return default;
        }
        let variable = self.used.entry(name.to_owned()).or_insert(Variable {
            is_optional: default.is_empty(),
            value: Some(default.clone()),
            ..Variable::default()
        });
        if variable.value.as_ref() == Some(&default) {
            mark(name)
        } else {
            default
        }
    }

    /// `text` with the values of the variables that `pick` picks. Secrets stay marks.
    pub(super) fn fill(&self, text: &str, pick: impl Fn(&str) -> bool) -> String {
        let part = |part| match part {
            Part::Text(text) => text.to_owned(),
            Part::Mark(name) => {
                let variable = self.used.get(name).filter(|it| !it.is_secret);
                let value = variable.and_then(|it| it.value.clone());
                value.filter(|it| pick(it)).unwrap_or_else(|| mark(name))
            }
        };
        parts(text).map(part).collect()
    }

    /// `text` as Compose has it. None if that takes a secret, or a variable that is not set.
    pub(super) fn resolve(&self, text: &str) -> Option<String> {
        Some(self.fill(text, |_| true)).filter(|it| marks(it).next().is_none())
    }

    pub(super) fn has_secret(&self, text: &str) -> bool {
        marks(text).any(|name| self.is_secret(name))
    }

    pub(super) fn is_secret(&self, name: &str) -> bool {
        self.used.get(name).is_some_and(|it| it.is_secret)
    }

    /// `text` as the project file has it.
    pub(super) fn render(&mut self, text: &str) -> String {
        let mut rendered = String::new();
        for part in parts(text) {
            match part {
                Part::Text(text) => rendered += &literal(text),
                Part::Mark(name) => {
                    if rendered.ends_with('$') {
                        rendered.truncate(rendered.len() - 1);
                        self.used.entry(DOLLAR.to_owned()).or_default().value =
                            Some("$".to_owned());
                        rendered += &self.reference(DOLLAR);
                    }
                    rendered += &self.reference(name);
                }
            }
        }
        rendered
    }

    /// The same where the kubelet would reduce `$$` and expand `$(NAME)`. A value that has a
    /// secret comes from a Secret, which it leaves alone.
    pub(super) fn render_for_kubelet(&mut self, text: &str) -> String {
        let text = self.fill(text, |value| value.contains('$'));
        if self.has_secret(&text) {
            return self.render(&text);
        }
        let mut escaped = String::new();
        for (at, letter) in text.char_indices() {
            escaped.push(letter);
            if letter == '$' && text[at + 1..].starts_with(['$', '(']) {
                escaped.push('$');
            }
        }
        self.render(&escaped)
    }

    fn reference(&mut self, name: &str) -> String {
        let variable = self.used.entry(name.to_owned()).or_default();
        variable.is_rendered = true;
        let section = if variable.is_secret {
            "secrets"
        } else {
            "vars"
        };
        match name.chars().all(|it| it.is_alphanumeric() || it == '_') {
            true => format!("${{{{ {section}.{name} }}}}"),
            false => format!("${{{{ {section}[{}] }}}}", json!(name)),
        }
    }

    /// The project's `vars` and `secrets`. A var that is not declared has to be given.
    pub(super) fn declarations(
        self,
        notes: &mut Notes,
    ) -> (Map<String, Value>, Map<String, Value>) {
        let mut vars = Map::new();
        let mut secrets = Map::new();
        let mut to_export = Vec::new();
        for (name, variable) in self.used.into_iter().filter(|(_, it)| it.is_rendered) {
            match variable {
                Variable {
                    is_secret: true,
                    is_optional: true,
                    ..
                } => {
                    secrets.insert(name.clone(), json!({"env": name, "optional": true}));
                }
                Variable {
                    is_secret: true,
                    written_at,
                    ..
                } => {
                    to_export.push(
                        written_at.map_or(name.clone(), |at| format!("{name} (the value of {at})")),
                    );
                    secrets.insert(name.clone(), json!({"env": name}));
                }
                Variable {
                    value: None,
                    is_optional: false,
                    ..
                } => {
                    notes.add(
                        None,
                        format!("{name} is not set: give `--var {name}=...`, or add it to `vars`"),
                    );
                }
                Variable { value, .. } => {
                    drop(vars.insert(name, json!(value.as_deref().map(literal))))
                }
            }
        }
        if !to_export.is_empty() {
            notes.add(
                None,
                format!(
                    "credentials are not copied. Export {}",
                    to_export.join(", ")
                ),
            );
        }
        (vars, secrets)
    }
}

fn split_name(text: &str) -> (&str, &str) {
    let is_in_name = |it: char| it.is_ascii_alphanumeric() || it == '_';
    match text.starts_with(|first: char| first.is_ascii_digit()) {
        true => ("", text),
        false => text.split_at(text.find(|it| !is_in_name(it)).unwrap_or(text.len())),
    }
}

/// Where the brace is that ends an expression, whose default may have braces of its own.
fn closing_brace(text: &str) -> Option<usize> {
    const DEEPEST: usize = 20;
    let mut depth = 0;
    for (at, brace) in text.match_indices(['{', '}']) {
        match brace {
            "}" if depth == 0 => return Some(at),
            "}" => depth -= 1,
            _ if depth == DEEPEST => return None,
            _ => depth += 1,
        }
    }
    None
}
