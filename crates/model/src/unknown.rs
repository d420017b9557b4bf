//! Placeholders for unknown values: those that are known only after apply.
//!
//! Each is valid for its type, so units, references and the server's dry run treat it
//! like any other value. The engine knows which instances may hold one, prints it as
//! [`SHOWN`], and never writes it to a real cluster.

use std::net::Ipv4Addr;

use serde_json::Value;

/// How every placeholder is printed.
pub const SHOWN: &str = "(known after apply)";
/// The placeholder for text. It ends in an invisible separator, so that it is not the
/// same words as someone has typed them.
pub const TEXT: &str = "(known after apply)\u{2063}";
/// The placeholder for an address, from the reserved range 240.0.0.0/4.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(240, 113, 87, 251);
/// The placeholder for a port. Every `u16` is someone's setting, so this is one that no
/// service, limit or range ends in.
pub const PORT: u16 = 64_879;

/// The placeholder for text that may have to be a name, or a part of one.
pub const NAME: &str = "known-after-apply-64879";

const ADDRESS_TEXT: &str = "240.113.87.251";
const PORT_TEXT: &str = "64879";

/// Whether a placeholder appears anywhere in `value`.
pub fn within(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_u64() == Some(PORT.into()),
        Value::String(text) => within_text(text),
        Value::Array(items) => items.iter().any(within),
        Value::Object(fields) => fields
            .iter()
            .any(|(key, field)| within_text(key) || within(field)),
        Value::Null | Value::Bool(_) => false,
    }
}

fn within_text(text: &str) -> bool {
    may_be_within(text)
        && (text.contains(TEXT) || text.contains(ADDRESS_TEXT) || ports(text).next().is_some())
}

/// A quick test that most texts fail: each placeholder has one of these characters.
fn may_be_within(text: &str) -> bool {
    text.bytes().any(|byte| matches!(byte, b'(' | b'7'))
}

/// Replaces every placeholder in `value` by [`SHOWN`], for display.
pub fn mark(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_u64() == Some(PORT.into()) => *value = SHOWN.into(),
        Value::String(text) if may_be_within(text) => *text = marked(text),
        Value::Array(items) => items.iter_mut().for_each(mark),
        Value::Object(fields) => fields.values_mut().for_each(mark),
        _ => {}
    }
}

/// `text` with every placeholder replaced by [`SHOWN`].
pub fn marked(text: &str) -> String {
    let text = text.replace(NAME, SHOWN);
    let mut marked = text.clone();
    for start in ports(&text) {
        marked.replace_range(start..start + PORT_TEXT.len(), SHOWN);
    }
    marked.replace(ADDRESS_TEXT, SHOWN).replace(TEXT, SHOWN)
}

/// Where the port stands as a word of its own, and not inside a digest, last first.
fn ports(text: &str) -> impl Iterator<Item = usize> {
    text.rmatch_indices(PORT_TEXT)
        .map(|(start, _)| start)
        .filter(|start| {
            !text[..*start].ends_with(char::is_alphanumeric)
                && !text[start + PORT_TEXT.len()..].starts_with(char::is_alphanumeric)
        })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_people_write_is_no_placeholder() {
        assert!(!within(&json!([
            SHOWN,
            65535,
            "1024 65535",
            "240.255.255.254"
        ])));
    }

    #[test]
    fn every_placeholder_passes_the_quick_test() {
        let all = [TEXT, NAME, &ADDRESS.to_string(), &PORT.to_string()];
        assert!(all.into_iter().all(may_be_within));
    }

    #[test]
    fn placeholders_are_found_and_printed_as_such() {
        let mut value =
            json!({"url": format!("http://{ADDRESS}:{PORT}/"), "port": PORT, "digest": "ab64879c"});
        assert!(within(&value));
        assert!(!within(&value["digest"]));
        mark(&mut value);
        assert_eq!(
            value,
            json!({"url": format!("http://{SHOWN}:{SHOWN}/"), "port": SHOWN, "digest": "ab64879c"})
        );
    }
}
