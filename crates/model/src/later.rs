//! Placeholders for unknown values: those that are known only after apply.
//!
//! Each is valid for its type, so units, references and the server's dry run treat it
//! like any other value. The engine knows which instances may hold one, prints it as
//! [`TEXT`], and never writes it to a real cluster.

use std::net::Ipv4Addr;

use serde_json::Value;

/// The placeholder for text, and how every placeholder is printed.
pub const TEXT: &str = "(known after apply)";
/// The placeholder for an address, from the reserved range 240.0.0.0/4.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(240, 255, 255, 254);
/// The placeholder for a port.
pub const PORT: u16 = 65535;

const ADDRESS_TEXT: &str = "240.255.255.254";
const PORT_TEXT: &str = "65535";

/// Whether a placeholder appears anywhere in `value`.
pub fn within(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_u64() == Some(PORT.into()),
        Value::String(text) => {
            text.contains(TEXT) || text.contains(ADDRESS_TEXT) || ports(text).next().is_some()
        }
        Value::Array(items) => items.iter().any(within),
        Value::Object(fields) => fields.values().any(within),
        Value::Null | Value::Bool(_) => false,
    }
}

/// Replaces every placeholder in `value` by [`TEXT`], for display.
pub fn mark(value: &mut Value) {
    match value {
        Value::Number(number) if number.as_u64() == Some(PORT.into()) => *value = TEXT.into(),
        Value::String(text) => *text = marked(text),
        Value::Array(items) => items.iter_mut().for_each(mark),
        Value::Object(fields) => fields.values_mut().for_each(mark),
        _ => {}
    }
}

/// `text` with every placeholder replaced by [`TEXT`].
pub fn marked(text: &str) -> String {
    let mut marked = text.to_owned();
    for start in ports(text) {
        marked.replace_range(start..start + PORT_TEXT.len(), TEXT);
    }
    marked.replace(ADDRESS_TEXT, TEXT)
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
    fn placeholders_are_found_and_printed_as_such() {
        let mut value =
            json!({"url": format!("http://{ADDRESS}:{PORT}/"), "port": PORT, "digest": "ab65535c"});
        assert!(within(&value));
        assert!(!within(&value["digest"]));
        mark(&mut value);
        assert_eq!(
            value,
            json!({"url": format!("http://{TEXT}:{TEXT}/"), "port": TEXT, "digest": "ab65535c"})
        );
    }
}
