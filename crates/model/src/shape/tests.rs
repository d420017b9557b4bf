use serde_json::json;

use super::*;

#[test]
fn a_credential_is_found_through_references_unions_and_collections() {
    let schema = ResolvedSchema::new(&json!({
        "properties": {
            "logins": {"items": {"anyOf": [{"$ref": "#/$defs/Anonymous"}, {"$ref": "#/$defs/User"}]}},
            "tokens": {"additionalProperties": {"type": "string", "format": "password"}},
            "bundle": {"format": "password"},
        },
        "$defs": {
            "Anonymous": {"properties": {"key": {"type": "string"}}},
            "User": {"properties": {"name": {"type": "string"}, "key": {"format": "password"}}},
        },
    }));
    let is_secret = |path: &str| {
        let segment = |key| {
            if key == "0" {
                Segment::Item
            } else {
                Segment::Key(key)
            }
        };
        schema.is_secret(&path.split('.').map(segment).collect::<Vec<_>>())
    };
    for path in ["logins.0.key", "tokens.any", "bundle", "bundle.inner.0"] {
        assert!(is_secret(path), "{path}");
    }
    for path in ["logins", "logins.0.name", "logins.key", "tokens", "other"] {
        assert!(!is_secret(path), "{path}");
    }
}

#[test]
fn a_field_is_documented_by_its_type_but_not_by_one_variant() {
    let variants = json!([{"const": "a", "description": "The first."}, {"const": "b"}]);
    let schema = ResolvedSchema::new(&json!({
        "properties": {
            "own": {"$ref": "#/$defs/Letter", "description": "Its own."},
            "typed": {"anyOf": [{"$ref": "#/$defs/Letter"}, {"type": "null"}]},
            "inline": {"oneOf": variants},
        },
        "$defs": {"Letter": {"description": "A letter.", "oneOf": variants}},
    }));
    let field = |name| schema.at([Segment::Key(name)]).next().unwrap();
    assert_eq!(field("own").description.as_deref(), Some("Its own."));
    assert_eq!(field("typed").description.as_deref(), Some("A letter."));
    assert_eq!(field("inline").description, None);
    assert_eq!(
        field("typed").choices[0].description.as_deref(),
        Some("The first.")
    );
}
