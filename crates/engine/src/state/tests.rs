//! The migration from format 1, on a sample with every sort of record and value.

use lodestate_model::{Key, MASK};
use serde_json::{Value, json};

use super::{
    export::{self, Home},
    inventory::EntryId,
    value_key::{Section, ValueKey},
    values::patched,
};

fn theirs() -> Key {
    Key::of(
        "c",
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "theirs", "namespace": "shop"}}),
    )
}

fn format_1() -> Value {
    let render = |kind: &str| json!({"release": {"manifests": [{"body": {"kind": kind}}]}});
    let entry_id = json!({"target": "c", "group": "", "kind": "ConfigMap", "namespace": "shop", "name": "theirs", "patcher": "p"});
    let entry = json!({"apiVersion": "v1", "mode": "patch", "instances": ["web"], "seal": "s", "done": "d"});
    let web = json!({
        "component": "k8s.helm-chart.v1",
        "outputs": {"host": "web", "urls": [format!("db://me:{MASK}@host")], "a/b": {MASK: 1}},
        "values": ["chart:c/shop/web", "hooks:chart:c/shop/web", "instance:web:token", "shared:local-ca/ca"],
    });
    json!({
        "format": 1,
        "project": "shop",
        "inventory": {"hasValues": true, "instances": {"web": web, "failed": {"outputs": null}}, "entries": [[entry_id, entry]]},
        "values": {
            "secret:db": "hunter2",
            "instance:web:token": 7,
            "shared:checksum-salt": "salt",
            "shared:local-ca/ca": {"key": "root"},
            "shared:local-ca/team/ca": {"key": "root"},
            "shared:local-ca/ca/web-tls/0123": {"key": "leaf"},
            "chart:c/shop/web": render("Secret"),
            "chart:c/shop/plain": render("ConfigMap"),
            "hooks:chart:c/shop/web": {"instance": "web", "applied": "v", "farewell": [[{"phases": ["pre-delete"], "weight": 0, "deletions": []}, {}]]},
            format!("patch:{}", patched(&theirs())): [[["f:data", "f:a"], "old"]],
        },
    })
}

#[test]
fn every_value_of_format_1_finds_its_section_and_only_those_that_can_be_made_again_are_disposable()
{
    let (state, _) = export::read("shop", &format_1()).unwrap();
    let values = state
        .values
        .iter()
        .map(|(key, value)| (key.section, key.name, value.disposable));
    let expected = [
        (Section::Secrets, "db", false),
        (Section::Instances, "web:token", false),
        (Section::Shared, "checksum-salt", true),
        (Section::Shared, "local-ca/ca", false),
        (Section::Shared, "local-ca/ca/web-tls/0123", true),
        (Section::Shared, "local-ca/team/ca", false),
        (Section::Charts, "c/shop/plain", true),
        (Section::Charts, "c/shop/web", false),
    ];
    assert_eq!(
        Vec::from_iter(values),
        expected.map(|(section, name, it)| (section, name.to_owned(), it))
    );
    assert_eq!(Vec::from_iter(state.values.secrets()), ["hunter2"]);
    assert_eq!(state.values.hooks()["c/shop/web"].delete_hooks.len(), 1);
    assert_eq!(
        Vec::from_iter(state.values.overwritten(&theirs()).into_values()),
        ["old"]
    );
}

#[test]
fn the_records_of_format_1_keep_their_digests_and_omit_what_was_masked() {
    let (state, _) = export::read("shop", &format_1()).unwrap();
    let entry = &state.inventory.entries[&EntryId {
        key: theirs(),
        patcher: Some("p".into()),
    }];
    assert_eq!(
        [entry.sync_digest.as_deref(), entry.done_digest.as_deref()],
        [Some("s"), Some("d")]
    );
    let web = &state.inventory.instances["web"];
    assert_eq!(
        web.outputs.as_ref().unwrap().masked().unwrap(),
        format_1()["inventory"]["instances"]["web"]["outputs"]
    );
    assert_eq!(web.releases, ["c/shop/web"]);
    assert!(web.values.iter().all(|key| state.values.get(key).is_some()));
    assert!(
        web.values
            .contains(&ValueKey::new(Section::Instances, "web:token"))
    );
    assert!(state.inventory.instances["failed"].outputs.is_none());
}

#[test]
fn a_migrated_state_survives_an_export() {
    let (state, _) = export::read("shop", &format_1()).unwrap();
    let export = export::write("shop", &state, Home::default()).unwrap();
    assert_eq!(export["format"], 2);
    assert_eq!(export::read("shop", &export).unwrap().0, state);
}

#[test]
fn a_malformed_document_of_format_1_is_an_error_and_no_panic() {
    for (pointer, junk) in [
        ("/values", json!(7)),
        ("/inventory/instances/web", json!(7)),
        ("/inventory/entries/0", json!("x")),
        ("/values/hooks:chart:c~1shop~1web", json!(7)),
    ] {
        let mut export = format_1();
        *export.pointer_mut(pointer).unwrap() = junk;
        assert!(export::read("shop", &export).is_err(), "{pointer}");
    }
}
