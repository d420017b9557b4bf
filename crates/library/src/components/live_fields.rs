//! The output `objects`. Only the fields that something refers to are read: all of every
//! status would change with each run, and a field that is missing needs a placeholder.

use std::collections::BTreeMap;

use lodestate_model::{
    Context, Error, Object, Result,
    json::{entries, text},
};
use serde_json::{Value, json};

/// By kind and name.
pub(super) type Fields = BTreeMap<String, BTreeMap<String, Value>>;

pub(super) fn referenced(cx: &mut Context<'_>, objects: &[Object]) -> Result<Fields> {
    let paths = cx
        .referenced()
        .iter()
        .filter_map(|it| it.strip_prefix(&[json!("objects")]));
    let mut fields = Fields::new();
    for path in paths {
        // With all the names there, a reference to a wrong one is told the right one.
        if fields.is_empty() {
            for key in objects.iter().map(Object::key) {
                fields
                    .entry(key.kind)
                    .or_default()
                    .insert(key.name, json!({}));
            }
        }
        let [kind, name, inner @ ..] = path else {
            continue;
        };
        let is_meant =
            |it: &&Object| it.body["kind"] == *kind && it.body["metadata"]["name"] == *name;
        let object = match Vec::from_iter(objects.iter().filter(is_meant))[..] {
            [] => continue,
            [only] => only,
            _ => {
                return Err(Error::new(format!(
                    "a reference is to the {} `{}`, and there are several: give one an instance of its own",
                    text(kind),
                    text(name)
                )));
            }
        };
        let value = field(cx, object, inner);
        let part = fields
            .entry(text(kind).to_owned())
            .or_default()
            .entry(text(name).to_owned());
        set(part.or_default(), inner, value);
    }
    Ok(fields)
}

/// What the manifest sets is known before it is applied. The live object has the rest.
fn field(cx: &mut Context<'_>, object: &Object, path: &[Value]) -> Value {
    let mut value = at(&object.body, path).clone();
    if value.is_null() && path == ["metadata", "namespace"] {
        return json!(object.default_namespace);
    }
    if value.is_null() || value.is_array() || value.is_object() {
        value = cx
            .live(object)
            .map(|live| at(&live, path).clone())
            .unwrap_or_default();
    }
    if object.body["kind"] == "Secret"
        && path
            .first()
            .is_none_or(|it| it == "data" || it == "stringData")
    {
        let data = if path.is_empty() {
            &value["data"]
        } else {
            &value
        };
        entries(data)
            .map(|(_, it)| it)
            .chain([data])
            .for_each(|it| cx.conceal(text(it)));
    }
    let last_key = path
        .iter()
        .rev()
        .find_map(Value::as_str)
        .unwrap_or_default();
    match value {
        Value::Null if ["port", "Port"].iter().any(|it| last_key.ends_with(it)) => {
            cx.later_port().into()
        }
        Value::Null if last_key == "ip" || last_key.trim_end_matches('s').ends_with("IP") => {
            cx.later_address().to_string().into()
        }
        Value::Null => cx.later_text().into(),
        known => known,
    }
}

fn index_of(step: &Value) -> Option<usize> {
    usize::try_from(step.as_u64()?).ok()
}

fn at<'a>(value: &'a Value, path: &[Value]) -> &'a Value {
    path.iter().fold(value, |value, step| match index_of(step) {
        Some(index) => &value[index],
        None => &value[text(step)],
    })
}

/// No object has a longer list, and a reference may have any number.
const MOST_ITEMS: usize = 10_000;

fn set(place: &mut Value, path: &[Value], value: Value) {
    let Some((step, rest)) = path.split_first() else {
        *place = value;
        return;
    };
    if place.is_null() {
        *place = if step.is_string() {
            json!({})
        } else {
            json!([])
        };
    }
    match (place, index_of(step)) {
        (Value::Array(items), Some(index)) if index < MOST_ITEMS => {
            items.resize(items.len().max(index + 1), Value::Null);
            set(&mut items[index], rest, value);
        }
        (Value::Object(fields), None) => {
            set(fields.entry(text(step)).or_insert(Value::Null), rest, value)
        }
        _ => {}
    }
}
