//! Finding the credentials in services, and making each a secret variable.
//!
//! A password is often a word such as `postgres`, which stands in many a place. So it is
//! replaced only where a credential belongs, unless it is too long to be there by chance.

use std::ops::Range;

use serde_json::{Map, Value};

use super::{
    fields::flag,
    variables::{Part, Variables, mark, marks, parts},
};
use crate::{
    credentials::{may_be_name, within, words},
    json::{any_text, entries, for_each_text},
};

/// The fields that have a command.
const COMMANDS: [&str; 3] = ["/command", "/entrypoint", "/healthcheck/test"];

pub(super) fn protect(services: &mut Map<String, Value>, variables: &mut Variables) {
    for (name, variable) in &mut variables.used {
        let value = variable.value.as_deref();
        variable.is_secret |= (may_be_name(name)
            && value.is_none_or(|it| it.is_empty() || may_be_value(it)))
            || value.is_some_and(|it| !within(it).is_empty());
    }
    // Those with a name of their own come first, so that the others can be told by their values.
    for is_named in [true, false] {
        for (service, fields) in services.iter_mut() {
            let environment = fields.get_mut("environment").and_then(Value::as_object_mut);
            for (name, value) in environment.into_iter().flatten() {
                let mut finder = Finder {
                    variables,
                    service,
                    place: name,
                };
                match value {
                    Value::String(value) if is_named && may_be_name(name) => finder.whole(value),
                    Value::String(value) if !is_named => finder.in_variable(value),
                    _ => {}
                }
            }
        }
    }
    for (service, fields) in services.iter_mut() {
        for pointer in COMMANDS {
            let place = pointer.split('/').nth(1).unwrap_or_default();
            let mut finder = Finder {
                variables,
                service,
                place,
            };
            fields
                .pointer_mut(pointer)
                .into_iter()
                .for_each(|it| finder.in_command(it));
        }
    }
    let distinct = distinct_values(services, variables);
    for fields in services.values_mut() {
        for pointer in COMMANDS.iter().chain(&["/environment"]) {
            let Some(value) = fields.pointer_mut(pointer) else {
                continue;
            };
            for_each_text(value, &mut |text| {
                for (name, value) in &distinct {
                    *text = replace_outside_marks(text, value, &mark(name));
                }
            });
        }
    }
}

/// A switch such as `ALLOW_EMPTY_PASSWORD=yes` is none, and neither is a path.
fn may_be_value(value: &str) -> bool {
    !value.trim().is_empty()
        && flag(value).is_none()
        && !matches!(value, "0" | "1")
        && !is_path(value)
}

fn is_path(value: &str) -> bool {
    ["/run/", "/etc/", "/var/", "/data/", "/config/", "/certs/"]
        .iter()
        .any(|it| value.starts_with(it))
}

/// The secrets whose values are nothing else, such as a user's or a service's name.
fn distinct_values(services: &Map<String, Value>, variables: &Variables) -> Vec<(String, String)> {
    const SHORTEST: usize = 8;
    let is_also_other = |value: &str| {
        services.iter().any(|(name, fields)| {
            let mut plain = entries(&fields["environment"]);
            name.contains(value)
                || any_text(&fields["image"], &mut |it| it.contains(value))
                || plain.any(|(name, it)| it == value || name.to_lowercase().contains(value))
        })
    };
    let secrets = variables.used.iter().filter(|(_, it)| it.is_secret);
    let values = secrets.filter_map(|(name, it)| Some((name.clone(), it.value.clone()?)));
    let mut values = Vec::from_iter(
        values.filter(|(_, it)| it.len() >= SHORTEST && it != "password" && !is_also_other(it)),
    );
    values.sort_by_key(|(_, it)| std::cmp::Reverse(it.len()));
    values
}

fn replace_outside_marks(text: &str, old: &str, new: &str) -> String {
    let part = |part| match part {
        Part::Text(text) => text.replace(old, new),
        Part::Mark(name) => mark(name),
    };
    parts(text).map(part).collect()
}

/// Works on one variable or command of one service.
struct Finder<'a> {
    variables: &'a mut Variables,
    service: &'a str,
    place: &'a str,
}

impl Finder<'_> {
    fn whole(&mut self, value: &mut String) {
        if self
            .variables
            .resolve(value)
            .is_none_or(|it| it.is_empty() || may_be_value(&it))
            && !value.is_empty()
        {
            self.replace(value, 0..value.len(), self.place);
        }
    }

    /// A value with a password in it, such as a URL, refers to that if it is known. Otherwise all
    /// of it is a secret under its own name.
    fn in_variable(&mut self, value: &mut String) {
        let spans = within(value);
        let is_new = |span: &Range<usize>| self.secret_with(&value[span.clone()]).is_none();
        if marks(value).next().is_none()
            && (spans.iter().any(is_new) || value.contains("PRIVATE KEY-----"))
        {
            return self.replace(value, 0..value.len(), self.place);
        }
        self.in_text(value, spans);
    }

    fn in_command(&mut self, command: &mut Value) {
        let mut previous = String::new();
        for_each_text(command, &mut |word| {
            let joined = format!("{previous} {word}");
            let mut spans = within(word);
            let own = after_flags(&joined, self)
                .into_iter()
                .filter(|it| it.start > previous.len());
            spans.extend(own.map(|it| it.start - previous.len() - 1..it.end - previous.len() - 1));
            previous = Some(word.clone())
                .filter(|it| !it.contains(' '))
                .unwrap_or_default();
            // A word of a list is one argument, whatever it holds.
            if let [span] = &mut spans[..]
                && span.start == 0
            {
                span.end = word.len();
            }
            self.in_text(word, spans);
        });
    }

    fn in_text(&mut self, text: &mut String, mut spans: Vec<Range<usize>>) {
        spans.sort_by_key(|it| it.start);
        spans.dedup_by(|later, earlier| later.start < earlier.end);
        let name = format!("{}_password", self.service);
        for span in spans.into_iter().rev() {
            match self.secret_with(&text[span.clone()]) {
                Some(known) => text.replace_range(span, &mark(&known)),
                None => self.replace(text, span, &words(&name).join("_").to_uppercase()),
            }
        }
    }

    fn secret_with(&self, value: &str) -> Option<String> {
        let mut all = self.variables.used.iter();
        let same = all.find(|(_, it)| it.is_secret && it.value.as_deref() == Some(value));
        same.map(|(name, _)| name.clone())
    }

    /// Makes the `span` of `text` secret: its variables, or else its text under the name `wanted`.
    fn replace(&mut self, text: &mut String, span: Range<usize>, wanted: &str) {
        let value = text[span.clone()].to_owned();
        if marks(&value).next().is_some() {
            for name in marks(&value) {
                self.variables
                    .used
                    .entry(name.to_owned())
                    .or_default()
                    .is_secret = true;
            }
            return;
        }
        let spell = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let prefixed = format!("{}_{}", spell(self.service).to_uppercase(), spell(wanted));
        let numbered = (2..).map(|number| format!("{prefixed}_{number}"));
        let is_free = |name: &String| {
            let other = self.variables.used.get(name);
            other.is_none_or(|it| it.value.as_ref() == Some(&value))
        };
        let mut names = [spell(wanted), prefixed.clone()]
            .into_iter()
            .chain(numbered);
        let name = names.find(is_free).unwrap_or_default();
        let variable = self.variables.used.entry(name.clone()).or_default();
        if variable.value.is_none() && name != self.place {
            variable.written_at = Some(format!("`{}` in `{}`", self.place, self.service));
        }
        variable.value = Some(value);
        variable.is_secret = true;
        text.replace_range(span, &mark(&name));
    }
}

/// Where a command line has the value of a flag such as `--requirepass`, or a known password
/// after `-p` or `-a`.
fn after_flags(line: &str, finder: &Finder<'_>) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut previous = "";
    let mut at = 0;
    while let Some(start) = line[at..]
        .find(|it: char| !it.is_whitespace())
        .map(|it| at + it)
    {
        let rest = &line[start..];
        let quote = rest
            .chars()
            .next()
            .filter(|it| ['"', '\''].contains(it) && previous.starts_with('-'));
        let start = start + usize::from(quote.is_some());
        let ends = |it: char| quote.map_or(it.is_whitespace(), |quote| it == quote);
        let end = line[start..].find(ends).map_or(line.len(), |it| start + it);
        let word = &line[start..end];
        let flag = previous.trim_start_matches('-');
        let takes_one = previous.starts_with("--")
            && !flag.contains('=')
            && (may_be_name(flag) || ["requirepass", "masterauth"].contains(&flag));
        let is_known = |text: &str| finder.secret_with(text).is_some();
        if (takes_one && !word.starts_with(['-', '$']) && may_be_value(word))
            || (matches!(previous, "-p" | "-P" | "-a") && is_known(word))
        {
            spans.push(start..end);
        } else if let Some(glued) = word
            .strip_prefix("-p")
            .map(|it| it.trim_matches(['"', '\'']))
            .filter(|it| is_known(it))
        {
            let start = start + "-p".len() + word["-p".len()..].find(glued).unwrap_or_default();
            spans.push(start..start + glued.len());
        }
        previous = word;
        at = (end + usize::from(quote.is_some())).min(line.len());
    }
    spans
}
