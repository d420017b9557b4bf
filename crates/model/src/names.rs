//! Stable digests, names that fit Kubernetes' limits, and names that were misspelt.

use serde_json::Value;
use sha2::{Digest, Sha256};

/// The longest DNS label, and so the longest name of most kinds.
pub const LABEL_LIMIT: usize = 63;

/// What to tell someone whose name is no DNS label.
pub const LABEL_RULE: &str =
    "use at most 63 lower-case letters, digits and dashes, with no dash at either end";

/// `name` if it fits in `limit` bytes; else its start, and a hash of the whole.
pub fn shorten(name: &str, limit: usize) -> String {
    const HASH: usize = 8;
    if name.len() <= limit {
        return name.to_owned();
    }
    let start = &name[..name.floor_char_boundary(limit.saturating_sub(HASH + 1))];
    format!(
        "{}-{}",
        start.trim_end_matches(['-', '.']),
        &hex::encode(Sha256::digest(name))[..HASH]
    )
}

/// Whether `name` is a DNS label: lower-case letters, digits and inner dashes, 63 at most.
pub fn is_label(name: &str) -> bool {
    (1..=LABEL_LIMIT).contains(&name.len())
        && name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !name.starts_with('-')
        && !name.ends_with('-')
}

/// The candidate that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let tolerance = (name.len() / 3).clamp(1, 4);
    let score = |candidate: &'a str| {
        let lower = candidate.to_lowercase();
        let close = lower.len().abs_diff(name.len()) <= tolerance && name.len() < 256;
        let distance = close
            .then(|| strsim::osa_distance(&name, &lower))
            .filter(|edits| *edits <= tolerance);
        let partial =
            name.len().min(lower.len()) >= 3 && (lower.contains(&name) || name.starts_with(&lower));
        Some((
            distance.or(partial.then(|| tolerance + lower.len().abs_diff(name.len())))?,
            candidate,
        ))
    };
    candidates
        .into_iter()
        .filter_map(score)
        .min_by_key(|(score, _)| *score)
        .map(|(_, candidate)| candidate)
}

/// Whether `name` is `meant` with a slip of the keyboard, and no sibling such as `db2` of `db`.
pub fn is_slip_for(name: &str, meant: &str) -> bool {
    let [name, meant] = [name, meant].map(str::to_lowercase);
    let has_digit = name.contains(char::is_numeric) || meant.contains(char::is_numeric);
    let tolerance = if has_digit {
        0
    } else {
        (meant.len() / 3).min(2)
    };
    strsim::osa_distance(&name, &meant) <= tolerance
}

/// The instance that `name` stands for and that is, or is a parent of, the instance `full`.
/// `suffixes` are what `forEach` has added to each part of that, and `name` may lack them.
#[doc(hidden)]
pub fn member_of(name: &str, full: &str, suffixes: &[String]) -> Option<String> {
    let mut parts = full.split('/').zip(suffixes);
    let fitting = |step| {
        let (part, suffix) = parts.next()?;
        (part == step || part.strip_suffix(suffix.as_str()) == Some(step)).then_some(part)
    };
    Some(
        name.split('/')
            .map(fitting)
            .collect::<Option<Vec<_>>>()?
            .join("/"),
    )
}

/// The full names of the instances with `forEach` that the instance `full` has come from:
/// `shop` and `shop-eu/worker` for `shop-eu/worker-mail`.
#[doc(hidden)]
pub fn groups_of(full: &str, suffixes: &[String]) -> Vec<String> {
    let ends = full.match_indices('/').map(|(end, _)| end);
    let parents = ends.chain([full.len()]).map(|end| &full[..end]);
    let members = parents.zip(suffixes).filter(|(_, it)| !it.is_empty());
    members
        .filter_map(|(member, suffix)| member.strip_suffix(suffix.as_str()))
        .map(str::to_owned)
        .collect()
}

/// `number` and `noun`, in the plural unless it is one.
#[doc(hidden)]
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The group of an `apiVersion`; empty for the core group.
#[doc(hidden)]
pub fn api_group(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// 32 hex digits that depend on the content of `value` and not on the order of its keys.
///
/// Digests are kept in state and in pod annotations: changing the method would roll users' pods.
pub fn digest(value: &Value) -> String {
    let mut bytes = Vec::with_capacity(1024);
    flatten(value, &mut bytes);
    hex::encode(&Sha256::digest(bytes)[..16])
}

fn flatten(value: &Value, bytes: &mut Vec<u8>) {
    fn tagged(tag: u8, length: usize, content: &str, bytes: &mut Vec<u8>) {
        bytes.push(tag);
        bytes.extend_from_slice(&(length as u64).to_le_bytes());
        bytes.extend_from_slice(content.as_bytes());
    }
    match value {
        Value::String(text) => tagged(b's', text.len(), text, bytes),
        Value::Array(items) => {
            tagged(b'a', items.len(), "", bytes);
            items.iter().for_each(|item| flatten(item, bytes));
        }
        Value::Object(fields) => {
            tagged(b'o', fields.len(), "", bytes);
            let mut sorted: Vec<_> = fields.iter().collect();
            sorted.sort_unstable_by_key(|(name, _)| *name);
            for (name, field) in sorted {
                tagged(b'k', name.len(), name, bytes);
                flatten(field, bytes);
            }
        }
        scalar => {
            let text = scalar.to_string();
            tagged(b'v', text.len(), &text, bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_names_are_shortened_apart() {
        let one = shorten(&format!("{}1", "a".repeat(60)), 52);
        let two = shorten(&format!("{}2", "a".repeat(60)), 52);
        assert!(one.len() == 52 && is_label(&one));
        assert_ne!(one, two);
        assert_eq!(shorten("web", 52), "web");
    }

    #[test]
    fn a_digest_ignores_key_order_but_not_types() {
        assert_eq!(
            digest(&json!({"a": 1, "b": [2]})),
            digest(&json!({"b": [2], "a": 1}))
        );
        assert_ne!(digest(&json!({"a": 1})), digest(&json!({"a": "1"})));
    }
}
