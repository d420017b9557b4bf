//! Secrets that stand in plain fields, such as a password in a ConfigMap or a custom resource.
//!
//! Once such a secret is rotated or dropped, only the live object has it, and a diff
//! would print it as the old value. So each manifest notes where its secrets stand, in an
//! annotation that is written with them.

use std::{
    collections::{BTreeSet, HashSet},
    ops::Range,
};

use lodestate_model::{
    MASK, Masker, SecretScope, credentials,
    json::{entries, text},
    names, unknown,
};
use serde_json::Value;

use crate::{error::Error, provenance::Provenance, report::FieldChange};

/// The owner's annotation. Each patch has one of its own, whose name starts with this.
pub(crate) const ANNOTATION: &str = "lodestate.dev/masked";

/// A shorter one would be masked in text that has nothing to do with it.
pub(crate) const SHORTEST_CREDENTIAL: usize = 6;

/// Adds the annotation to `body` if it needs one: a list of `TAG:START-END`, for bytes of
/// the text with that tag. Returns whether it does.
pub(crate) fn note(provenance: Provenance<'_>, patcher: Option<&str>, body: &mut Value) -> bool {
    let Provenance { secrets, contrast } = provenance;
    if secrets.is_empty() {
        return false;
    }
    // To note a text that equals a secret by chance would give the secret away.
    let mut derived = HashSet::new();
    if contrast.is_some() {
        provenance.each_part(body, &mut |_, part, secrets| {
            walk(part, &mut |text| {
                derived.extend(secrets.finds(text).then(|| text.to_owned()))
            });
        });
    }
    let mut places = BTreeSet::new();
    each_text(body, &mut |text| {
        let secrets = match contrast {
            Some((_, certain)) if !derived.contains(text) => certain,
            _ => secrets,
        };
        let place = |span: Range<usize>| format!("{}:{}-{}", tag(text), span.start, span.end);
        places.extend(secrets.spans(text).into_iter().map(place));
    });
    let holds_secrets = !places.is_empty();
    if holds_secrets {
        let name = patcher.map_or(ANNOTATION.into(), |by| format!("{ANNOTATION}-{}", tag(by)));
        // A very short secret may be found all over a large object, and annotations have
        // a size limit.
        body["metadata"]["annotations"][name] = Vec::from_iter(places.into_iter().take(200))
            .join(",")
            .into();
    }
    holds_secrets
}

/// Teaches `masker` the secrets that `live` was written with, and returns them.
pub(crate) fn recall(masker: &Masker, live: &Value) -> SecretScope {
    let mut secrets = SecretScope::default();
    let annotations = entries(&live["metadata"]["annotations"]);
    let notes = annotations.filter(|(name, _)| name.starts_with(ANNOTATION));
    let parse = |place: &'_ str| {
        let (tag, span) = place.split_once(':')?;
        let (start, end) = span.split_once('-')?;
        Some((tag.to_owned(), start.parse().ok()?..end.parse().ok()?))
    };
    let places: Vec<(String, Range<usize>)> = notes
        .flat_map(|(_, places)| text(places).split(','))
        .filter_map(parse)
        .collect();
    if !places.is_empty() {
        each_text(live, &mut |text| {
            let own = tag(text);
            let spans = places.iter().filter(|(tag, _)| *tag == own);
            secrets.extend(spans.filter_map(|(_, span)| masker.learn(text.get(span.clone())?)));
        });
    }
    secrets
}

/// Teaches `masker` the credentials that are written out in `value`, which an error is
/// about and may quote.
pub(crate) fn learn_credentials(masker: &Masker, value: &Value) {
    let credentials = credentials::all(value).into_iter();
    credentials
        .filter(|credential| credential.len() >= SHORTEST_CREDENTIAL)
        .for_each(|credential| masker.add(&credential));
}

/// `error` without the credentials that are written out in the manifest that it is about.
pub(crate) fn without_credentials(error: Error, manifest: &Value) -> Error {
    let masker = Masker::default();
    learn_credentials(&masker, manifest);
    error.masked(&masker)
}

/// The same for the server's warning about the object `key`.
pub(crate) fn warning(key: &lodestate_model::Key, manifest: &Value, text: &str) -> String {
    without_credentials(Error::new(text).about(key), manifest).to_string()
}

/// Hides the credentials that are written out in a change, by their names and shapes.
pub(crate) fn hide_credentials(change: &mut FieldChange) {
    // The name of a variable stands before its `value`, as in `env[DB_PASSWORD].value`.
    let path = change.path.strip_suffix("].value").unwrap_or(&change.path);
    let (_, name) = path
        .rsplit_once('[')
        .filter(|(_, rest)| !rest.contains("]."))
        .or(path.rsplit_once('.'))
        .unwrap_or(("", path));
    for value in change.before.iter_mut().chain(&mut change.after) {
        let is_credential =
            credentials::is_named(name, value) && !value.is_object() && !value.is_array();
        credentials::replace(value, is_credential, &mut |text| {
            let is_hidden = text.contains(MASK) || text == unknown::SHOWN;
            if is_hidden { text } else { MASK }.to_owned()
        });
    }
}

/// Hides the lines that a secret takes the place of, in a change that is already masked.
/// They may hold a password that somebody else put there.
pub(crate) fn hide_displaced(change: &mut FieldChange) {
    if let (Some(Value::String(before)), Some(Value::String(after))) =
        (&mut change.before, &change.after)
        && after.contains(MASK)
        && !before.contains(MASK)
    {
        let stays = |line: &str| line.is_empty() || after.lines().any(|other| other == line);
        let lines: Vec<_> = before
            .split('\n')
            .map(|line| if stays(line) { line } else { MASK })
            .collect();
        *before = lines.join("\n");
    }
}

/// Too short to test a guess against, and long enough to tell the texts of one object apart.
fn tag(text: &str) -> String {
    names::digest(&text.into())[..5].to_owned()
}

fn walk(value: &Value, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| walk(item, visit)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            visit(name);
            walk(field, visit);
        }),
        _ => {}
    }
}

/// Visits the keys and texts that a diff can show. A Secret's data is hidden whatever it is.
fn each_text(object: &Value, visit: &mut dyn FnMut(&str)) {
    for (name, field) in entries(object) {
        match name.as_str() {
            "metadata" => ["labels", "annotations"]
                .iter()
                .for_each(|map| walk(&field[map], visit)),
            "apiVersion" | "kind" | "status" => {}
            "data" if object["kind"] == "Secret" => {}
            _ => walk(field, visit),
        }
    }
}
