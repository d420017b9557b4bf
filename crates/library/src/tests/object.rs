use lodestate_model::{Context, Identity, Mode, question::Documents};

use super::*;
use crate::{Handle, Kind, Slot, Usage, marker};

const MANIFESTS: &str = "k8s.manifests.v1";

#[test]
fn plain_objects_are_rendered() {
    let mut stage = Stage::new();
    let cases = [
        (
            "k8s.namespace.v1",
            "{privileged: true, metadata: {labels: {team: a}}}",
        ),
        (
            "k8s.config-map.v1",
            "{data: {a: b}, binaryData: {c: AA==}, metadata: {annotations: {note: x}}}",
        ),
        (
            SECRET,
            "{stringData: {a: b}, type: acme/thing, namespace: vault}",
        ),
        (
            "k8s.persistent-volume-claim.v1",
            "{size: 1Gi, storageClassName: fast, name: data}",
        ),
    ];
    for (component, args) in cases {
        let rendered = stage.run("thing", component, args);
        snapshot(
            component,
            format!(
                "{}--- outputs\n{}",
                rendered.yaml(),
                yaml::to_string(&rendered.outputs)
            ),
        );
    }
}

#[test]
fn the_mode_follows_from_existing() {
    let mut stage = Stage::new();
    let existing =
        json!({"existing": stage.run("keys", SECRET, "namespace: vault").outputs["secret"]});
    let mut run = |args| stage.wired("more", SECRET, value(args), existing.clone());
    for (args, mode) in [
        ("stringData: {a: b}", Mode::Patch),
        ("mode: get", Mode::Read),
    ] {
        let objects = run(args).unwrap().objects;
        let declared: Vec<_> = objects
            .iter()
            .map(|object| (object.mode, object.key().to_string()))
            .collect();
        assert_eq!(declared, [(mode, "Secret vault/keys".to_owned())]);
    }
    assert!(
        refusal(run("mode: create")).starts_with("mode: `existing` is wired to Secret vault/keys")
    );
    assert!(
        refusal(run("{mode: get, stringData: {a: b}}")).starts_with("mode: `mode: get` only reads")
    );
    assert!(refusal(run("name: other")).starts_with("name: `name` disagrees"));

    stage.cluster = cluster("second");
    let foreign = refusal(stage.wired("more", SECRET, json!({}), existing));
    assert!(
        foreign.starts_with("inputs.existing")
            && foreign.contains("`main`")
            && foreign.contains("`second`")
    );
}

#[test]
fn a_namespace_is_an_arg_or_an_input_or_a_default() {
    let mut stage = Stage::new();
    let input = stage.run("team", "k8s.namespace.v1", "{}").outputs;
    let wired = stage
        .wired("keys", SECRET, json!({}), input.clone())
        .unwrap();
    assert_eq!(
        wired
            .objects
            .iter()
            .map(|o| o.key().to_string())
            .collect::<Vec<_>>(),
        ["Secret team/keys"]
    );
    assert!(
        refusal(stage.wired("keys", SECRET, value("namespace: x"), input))
            .contains("both an arg and an input")
    );

    stage.rehearsal = Rehearsal::new(crate::registry());
    let own = stage.run("app/keys", SECRET, "{}");
    assert_eq!(own.objects[0].mode, Mode::Ensure);
    assert_eq!(
        own.outputs["secret"]["metadata"],
        value("{name: app-keys, namespace: app}")
    );
}

#[test]
fn bad_content_is_refused() {
    let mut stage = Stage::new();
    stage.rehearsal.secret("hunter2");
    stage.assert_refuses(
        SECRET,
        &[
            ("data: {a: 'not base64'}", "data: `a` is not base64"),
            ("name: A_b", "name: `A_b` cannot"),
        ],
    );
    stage.assert_refuses(
        "k8s.config-map.v1",
        &[("data: {a: x hunter2}", "data: `a` holds a secret")],
    );
    stage.assert_refuses(
        "k8s.persistent-volume-claim.v1",
        &[
            ("size: 10GB", "size: `10GB` is not"),
            ("{}", ": a claim needs"),
        ],
    );
}

#[test]
fn manifests_flatten_lists_and_say_what_a_document_lacks() {
    let mut stage = Stage::new();
    let list = "[{origin: a.yaml, value: {apiVersion: v1, kind: List, items: [
        {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: b}}]}, {kind: List}]}}]";
    stage.rehearsal.answer::<Documents>(value(list));
    let args = "{sources: [/a.yaml], objects: [{apiVersion: acme.test/v1, kind: AllowList, metadata: {name: a}}]}";
    let rendered = stage.run("raw", MANIFESTS, args);
    snapshot("manifests", rendered.yaml());
    assert_eq!(
        rendered.objects[1].default_namespace.as_deref(),
        Some("shop")
    );

    stage.rehearsal.answer::<Documents>(value(
        "[{origin: a.yaml, value: {kind: Pod, metadata: {name: p}}}]",
    ));
    stage.assert_refuses(
        MANIFESTS,
        &[
            (
                "sources: [/a.yaml]",
                "sources: a document in a.yaml (Pod p) has no `apiVersion`",
            ),
            (
                "objects: [{apiVersion: v1}]",
                "objects.0: this object has no `kind`",
            ),
            (
                "objects: [{apiVersion: v1, kind: Pod, metadata: 3}]",
                "objects.0: this object (Pod) has no `metadata.name`",
            ),
        ],
    );
}

#[test]
fn any_kind_is_created_patched_read_or_wrapped_through_one_slot() {
    let identity = Identity::default();
    let stage = Stage::new();
    let registry = crate::registry();
    let mut cx = Context::new(&identity, &registry, &stage.rehearsal);
    let slot = |name| Slot::new(&stage.cluster, Kind::GATEWAY, Some("edge"), name);
    let fields = json!({"spec": {"gatewayClassName": "a"}});
    let theirs = slot("theirs")
        .using(Usage::Wrap)
        .declare(&mut cx, fields.clone())
        .unwrap();
    let slots = [
        slot("a").or_patch(None),
        slot("b").or_patch(Some(&theirs)),
        slot("c").or_get(Some(&theirs)),
    ];
    for slot in slots {
        Handle::<marker::Gateway>::new(slot.unwrap().declare(&mut cx, fields.clone()).unwrap())
            .unwrap();
    }
    let objects = cx.finish().objects;
    let declared: Vec<_> = objects
        .iter()
        .map(|o| (o.mode, o.key().name, o.body["spec"].is_object()))
        .collect();
    let expected = [
        (Mode::Own, "a", true),
        (Mode::Patch, "theirs", true),
        (Mode::Read, "theirs", false),
    ];
    assert_eq!(
        declared,
        expected.map(|(mode, name, written)| (mode, name.to_owned(), written))
    );
}

#[test]
fn every_argument_port_and_entity_field_is_documented() {
    fn undocumented(schema: &Value, path: &str, found: &mut Vec<String>) {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            // The tag of an enum is described by its variant.
            if property["description"].is_null() && property["const"].is_null() {
                found.push(format!("{path}.{name}"));
            }
            undocumented(property, &format!("{path}.{name}"), found);
        }
        for choice in ["anyOf", "oneOf"]
            .iter()
            .flat_map(|list| crate::native::items(&schema[list]))
        {
            undocumented(choice, path, found);
        }
        let definitions = schema["$defs"].as_object().into_iter().flatten();
        for (name, definition) in definitions.filter(|(name, _)| !name.starts_with("io.k8s.")) {
            undocumented(definition, name, found);
        }
    }
    let mut found = Vec::new();
    for component in crate::registry().components() {
        for schema in [
            component.args_schema(),
            component.inputs_schema(),
            component.outputs_schema(),
        ] {
            undocumented(schema, component.meta.id, &mut found);
        }
    }
    assert_eq!(found, [""; 0]);
}
