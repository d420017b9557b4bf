//! CustomResourceDefinitions for clusters that are older than they are.

use lodestate_model::json::text;
use serde_json::Value;

/// Drops `selectableFields` for a cluster whose `/version` is before 1.30. Charts such as
/// cert-manager's set it whatever the version, and only lists are the poorer without it.
pub(crate) fn fit_crd(crd: &mut Value, version: &Value) {
    let minor = text(&version["minor"]).trim_end_matches('+').parse::<u32>();
    if minor.is_ok_and(|minor| minor < 30) {
        let versions = crd
            .pointer_mut("/spec/versions")
            .and_then(Value::as_array_mut);
        for fields in versions
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            fields.shift_remove("selectableFields");
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn selectable_fields_are_dropped_only_where_they_are_unknown() {
        for (version, stay) in [
            (json!({"minor": "29+"}), false),
            (json!({"minor": "30"}), true),
            (Value::Null, true),
        ] {
            let mut crd = json!({"spec": {"versions": [{"name": "v1", "selectableFields": []}]}});
            fit_crd(&mut crd, &version);
            assert_eq!(
                crd["spec"]["versions"][0]["selectableFields"].is_array(),
                stay
            );
        }
    }
}
