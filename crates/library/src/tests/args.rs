use lodestate_model::shape::{Form, ResolvedSchema, ShapeId, Shapes};

use super::*;

/// A value of this shape, with only the fields that are required.
fn sample(shapes: &Shapes, id: ShapeId) -> Value {
    match shapes[id].forms().next() {
        Some(Form::Bool) => json!(true),
        Some(Form::Number { .. } | Form::Quantity) => json!(1),
        Some(Form::Text | Form::Path) => json!("https://a.test:443"),
        Some(Form::Enum(values)) => values[0].clone(),
        Some(Form::List(_)) => json!([]),
        Some(Form::Object(object)) => object
            .required
            .iter()
            .map(|name| (name, sample(shapes, object.fields[name])))
            .collect(),
        None => json!({}),
    }
}

/// Fails when a struct of args is flattened without `flattened`.
#[test]
fn an_arg_that_cannot_be_read_is_named_in_every_component() {
    let mut located = 0;
    for component in crate::registry().components() {
        let ResolvedSchema { shapes, root } = ResolvedSchema::new(component.args_schema());
        for (name, _) in shapes[root].fields() {
            let mut args = sample(&shapes, root);
            args.as_object_mut()
                .unwrap()
                .shift_insert(0, name.to_owned(), json!(-0.5));
            // No unit takes these inputs, so that args which are kept as JSON end in an error too.
            let inputs = json!(false);
            let error = Rehearsal::new(crate::registry())
                .run("a", component.meta.id, args, inputs)
                .unwrap_err();
            if error.to_string().contains("-0.5") || error.to_string().contains("untagged") {
                assert_eq!(error.path(), [name], "{}: {error}", component.meta.id);
                located += 1;
            }
        }
    }
    assert!(located > 150, "{located}");
}

#[test]
fn a_value_is_blamed_at_its_own_place_when_another_has_the_same_text() {
    let args = "{container: {image: no name}, routes: [{fqdn: a.test}, {fqdn: no name}]}";
    Stage::new().assert_refuses(
        WORKLOAD,
        &[(args, "routes.1.fqdn: `no name` is not a DNS name")],
    );
}
