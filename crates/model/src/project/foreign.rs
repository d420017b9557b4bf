//! Types the values that pass between projects, by their [tags](crate::offers).
//!
//! For a project's own outputs the loader decides all of this from schemas. For another's it
//! happens as a hole is filled, by the same rules.

use serde_json::{Value, json};

use super::{
    Diagnostic,
    hole::{Hole, Hop, Output},
    reference::Step,
    suggest,
    template::printed,
};
use crate::{
    Closeness,
    json::{entries, items},
    network,
    offers::{self, ENTITY, MOCKS, WITHHELD},
    shape::{ANY, Form, Shape, Shapes},
    unknown,
};

/// With no cluster, the one field of an output of which nothing is known.
const UNKNOWN: &str = "$unknown";

/// Gives each entity in `value`, which is that of `output`, its tag.
pub(super) fn tag(value: &mut Value, output: &Output, shapes: &Shapes) {
    match value {
        Value::Array(all) if output.listed => all
            .iter_mut()
            .for_each(|item| offers::tag(item, output.shape, shapes)),
        _ => offers::tag(value, output.shape, shapes),
    }
}

/// Where `hop` leads from `value`, a part of these `outputs`; none if it is as for any value.
pub(super) fn take(
    hop: &Hop,
    value: &Value,
    outputs: &Value,
    name: &dyn Fn() -> String,
) -> Result<Option<Value>, Diagnostic> {
    let is_all = std::ptr::eq(value, outputs);
    let mocks = outputs.get(MOCKS);
    let is_unknown = value.get(UNKNOWN).is_some() || (is_all && mocks.is_some());
    if value.get(WITHHELD).is_some() {
        return require_whole(value, &format!("`{}`", name())).map(|()| None);
    }
    Ok(Some(match hop {
        Hop::As(id) if is_unknown => {
            let mock = mocks.and_then(|all| all.get(id));
            json!([mock.ok_or_else(|| unknowable(&format!("`{}`", name())))?])
        }
        Hop::As(id) => entities(value, id, name)?.into(),
        Hop::Part(step) if step.of(value).is_some() => return Ok(None),
        _ if is_unknown => json!({UNKNOWN: true}),
        Hop::Part(Step::Field(field)) if value.is_object() => {
            let what = if is_all { "output " } else { "" };
            let message = format!("`{}` has no {what}`{field}`", name());
            return Err(suggest::unknown(
                message,
                field,
                fields(value).map(|it| it.0),
            ));
        }
        _ => return Ok(None),
    }))
}

fn fields(map: &Value) -> impl Iterator<Item = (&str, &Value)> + Clone {
    let all = entries(map).map(|(name, field)| (name.as_str(), field));
    all.filter(|(name, _)| !offers::is_tag(name))
}

/// What `value` gives to an input of the type `id`. A map gives its one field that fits best.
fn entities(value: &Value, id: &str, name: &dyn Fn() -> String) -> Result<Vec<Value>, Diagnostic> {
    if let Some((_, found)) = accepted(value, id) {
        return Ok(found);
    }
    let name = name();
    require_no_gap(value, &name)?;
    if !value.is_object() || value.get(ENTITY).is_some() {
        let sort = describe(value);
        return Err(Diagnostic::new(format!(
            "a `{id}` is needed, but `{name}` is {sort}"
        )));
    }
    let candidates = fields(value).filter_map(|(field, value)| {
        let (closeness, found) = accepted(value, id).filter(|it| !it.1.is_empty())?;
        Some((closeness, (format!("{name}.{field}"), found)))
    });
    let mut best = Closeness::best(candidates);
    if best.len() > 1 {
        let choices = suggest::list(best.iter().map(|it| it.0.as_str()), "or");
        let problem = Diagnostic::new(format!("`{name}` has several outputs that are a `{id}`"));
        return Err(problem.help(format!("choose {choices}")));
    }
    best.pop().map(|it| it.1).ok_or_else(|| {
        let all = fields(value).map(|(field, it)| format!("`{field}` is {}", describe(it)));
        Diagnostic::new(format!("a `{id}` is needed, and `{name}` outputs none"))
            .help(format!("its output {}", Vec::from_iter(all).join(", ")))
    })
}

/// The entities in `value`, with lists flattened, if they are all accepted as an `id`.
fn accepted(value: &Value, id: &str) -> Option<(Closeness, Vec<Value>)> {
    match value {
        Value::Null => Some((Closeness::Exact, Vec::new())),
        Value::Array(all) => all.iter().try_fold(
            (Closeness::Exact, Vec::new()),
            |(worst, mut found), item| {
                let (closeness, more) = accepted(item, id)?;
                found.extend(more);
                Some((worst.max(closeness), found))
            },
        ),
        _ => {
            let entity = offers::entity_of(value)?;
            let closeness = entity.closeness(id)?;
            let part = match closeness {
                Closeness::Included => &value[entity.field_of(id)?],
                _ => value,
            };
            let found = match part {
                Value::Object(_) => vec![part.clone()],
                list => items(list).to_vec(),
            };
            Some((closeness, found))
        }
    }
}

/// The plain `value` for `hole`. `mocks` are those of a run with no cluster.
pub(super) fn fit(
    mut value: Value,
    hole: &Hole,
    mocks: Option<&Value>,
    shapes: &Shapes,
) -> Result<Value, Diagnostic> {
    let shape = &shapes[hole.want.unwrap_or(ANY)];
    if value.get(UNKNOWN).is_some() {
        value = mock(shape, mocks, shapes).ok_or_else(|| unknowable(&hole.name()))?;
    }
    value = match shape.items() {
        Some(item) if value.is_array() || value.get(ENTITY).is_some() => {
            let fitted = convert(&value, &shapes[item], hole)?;
            fitted.into_iter().collect()
        }
        _ if value.is_array() && !hole.spread => value,
        _ => match &mut convert(&value, shape, hole)?[..] {
            [only] if !value.is_array() => only.take(),
            [] if !hole.spread => Value::Null,
            all => Value::from(&*all),
        },
    };
    require_whole(&value, &hole.name())?;
    Ok(match hole.is_offered {
        true => value,
        false => offers::untagged(value),
    })
}

/// `value`, or each of its items, as that which a place of this `shape` takes.
fn convert(value: &Value, shape: &Shape, hole: &Hole) -> Result<Vec<Value>, Diagnostic> {
    let mut converted = Vec::new();
    for item in value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
    {
        let Some(entity) = offers::entity_of(item).filter(|_| !shape.any) else {
            converted.push(item.clone());
            continue;
        };
        let fitting = shape.entities().filter_map(|it| accepted(item, &it.id));
        let takes_entities = shape.entities().next().is_some();
        if let Some((_, found)) = fitting.min_by_key(|it| it.0) {
            converted.extend(found);
        } else if entity.is(network::L3) && shape.forms().any(|it| *it == Form::Text) {
            converted.push(printed(&offers::untagged(item.clone())));
        } else if !takes_entities && shape.objects().next().is_some() {
            converted.push(item.clone());
        } else {
            return Err(Diagnostic::new(format!(
                "{} is needed, but {} is a `{}`",
                shape.describe(),
                hole.name(),
                entity.id
            )));
        }
    }
    Ok(converted)
}

/// The `value` of `hole`, which stands inside text.
pub(super) fn for_text(value: Value, hole: &Hole) -> Result<Value, Diagnostic> {
    if value.get(UNKNOWN).is_some() {
        return Ok(unknown::NAME.into());
    }
    require_no_gap(&value, hole.name().trim_matches('`'))?;
    Ok(match offers::entity_of(&value) {
        Some(entity) if entity.is(network::L3) => printed(&offers::untagged(value)),
        _ => value,
    })
}

/// A placeholder that is valid for `shape`, if there is one.
fn mock(shape: &Shape, mocks: Option<&Value>, shapes: &Shapes) -> Option<Value> {
    let port = f64::from(unknown::PORT);
    let of_form = |form: &Form| match form {
        Form::Text => Some(unknown::NAME.into()),
        Form::Number {
            minimum, maximum, ..
        } if minimum.is_none_or(|it| it <= port) && maximum.is_none_or(|it| it >= port) => {
            Some(unknown::PORT.into())
        }
        Form::List(item) => Some(json!([mock(&shapes[*item], mocks, shapes)?])),
        _ => None,
    };
    let entity = shape.entities().find_map(|it| mocks?.get(&it.id)).cloned();
    let any = || shape.any.then(|| unknown::NAME.into());
    entity
        .or_else(any)
        .or_else(|| shape.forms().find_map(of_form))
}

fn unknowable(name: &str) -> Diagnostic {
    Diagnostic::new(format!(
        "{name} is known only to a cluster, and no placeholder fits here"
    ))
    .help("give a value for it under the `mocks` of its instance, or run `lodestate plan`")
}

/// Fails if any part of `value`, which has this quoted `name`, is withheld.
fn require_whole(value: &Value, name: &str) -> Result<(), Diagnostic> {
    offers::withheld_within(value).map_or(Ok(()), |reason| {
        Err(Diagnostic::new(format!("{name} {reason}")))
    })
}

/// Fails if all of `value` is withheld.
fn require_no_gap(value: &Value, name: &str) -> Result<(), Diagnostic> {
    match value.get(WITHHELD) {
        Some(_) => require_whole(value, &format!("`{name}`")),
        None => Ok(()),
    }
}

/// What sort of value it is. Never the value itself, which may be a credential.
fn describe(value: &Value) -> String {
    if let Some(entity) = offers::entity_of(value) {
        return format!("a `{}`", entity.id);
    }
    match value {
        Value::Null => "empty",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "text",
        Value::Array(_) => "a list",
        Value::Object(fields) if fields.contains_key(WITHHELD) => "a secret",
        Value::Object(_) => "a map",
    }
    .to_owned()
}
