//! Reading untyped objects, in which a missing field means the same as an empty one.

use jsonptr::{PointerBuf, Token};
use serde_json::Value;

/// The items of a list; none for anything else.
pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a map; none for anything else.
pub fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> + Clone {
    map.as_object().into_iter().flatten()
}

/// The text of a string; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The JSON pointer with these steps.
pub fn pointer<'a>(steps: impl IntoIterator<Item = &'a str>) -> String {
    PointerBuf::from_tokens(steps).to_string()
}

/// The name that one step of a JSON pointer stands for.
pub fn step_name(step: &str) -> String {
    Token::from_encoded(step).map_or_else(|_| step.to_owned(), |it| it.decoded().into_owned())
}

/// Visits each item or field of `value`, with `pointer` extended to be the JSON pointer of that.
pub fn for_each_child(
    pointer: &mut String,
    value: &mut Value,
    mut visit: impl FnMut(&mut String, &mut Value),
) {
    let length = pointer.len();
    let mut descend = |step: &str, child: &mut Value| {
        pointer.push('/');
        pointer.push_str(Token::new(step).encoded());
        visit(pointer, child);
        pointer.truncate(length);
    };
    match value {
        Value::Array(items) => {
            items
                .iter_mut()
                .enumerate()
                .for_each(|(index, item)| descend(&index.to_string(), item));
        }
        Value::Object(fields) => fields
            .iter_mut()
            .for_each(|(key, field)| descend(key, field)),
        _ => {}
    }
}

/// Removes the fields that are null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Whether `pick` picks a string in `value`, at any depth.
pub fn any_text(value: &Value, pick: &mut impl FnMut(&str) -> bool) -> bool {
    match value {
        Value::String(text) => pick(text),
        Value::Array(items) => items.iter().any(|item| any_text(item, pick)),
        Value::Object(fields) => fields.values().any(|field| any_text(field, pick)),
        _ => false,
    }
}

/// Visits every string in `value`.
pub fn for_each_text(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| for_each_text(item, visit)),
        Value::Object(fields) => fields.values_mut().for_each(|it| for_each_text(it, visit)),
        _ => {}
    }
}

/// Takes the fields with these `names` out of the map at `pointer`, if there is one.
pub fn remove(value: &mut Value, pointer: &str, names: &[&str]) {
    if let Some(Value::Object(fields)) = value.pointer_mut(pointer) {
        fields.retain(|name, _| !names.contains(&name.as_str()));
    }
}
