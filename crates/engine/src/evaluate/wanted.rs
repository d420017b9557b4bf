//! A unit's objects, made ready for the engine: tidied, placed in their namespaces and identified.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use lodestate_model::{Identity, Key, Mode, Object, later, names, question::Defined};
use serde_json::Value;

use super::{Pass, tidy};
use crate::{Error, Result, exposure, kinds, nodeless, run::Reach, state::Slot};

/// An object as an instance wants it.
#[derive(PartialEq)]
pub(crate) struct Wanted {
    pub(crate) slot: Slot,
    pub(crate) object: Object,
    /// The index of the instance.
    pub(crate) instance: usize,
    /// The digest of its manifest.
    pub(crate) digest: String,
    /// Whether it holds a stand-in, and so cannot be written yet.
    pub(crate) pending: bool,
}

impl Wanted {
    pub(crate) fn key(&self) -> &Key {
        &self.slot.key
    }

    pub(crate) fn body(&self) -> &Value {
        &self.object.body
    }

    /// A digest of what carrying it out does. A Job's labels may change without its running again.
    pub(crate) fn deed(&self) -> String {
        let is_job = kinds::is_job(self.key()) && self.slot.patcher.is_none();
        if is_job { names::digest(&self.body()["spec"]) } else { self.digest.clone() }
    }
}

/// The instance's objects in the order of writing. If it is `tainted`, they may hold stand-ins.
pub(super) fn prepare(
    pass: &Pass,
    index: usize,
    identity: &Identity,
    objects: Vec<Object>,
    tainted: bool,
) -> Result<Vec<Arc<Wanted>>> {
    let run = &pass.run;
    let mut placed = Vec::new();
    let mut patches: IndexMap<Key, (Object, bool)> = IndexMap::new();
    for mut object in objects {
        tidy::check_shape(&object.body)?;
        // This comes before a Secret's text is encoded.
        let pending = tainted
            && (later::within(&object.body) || object.target.credentials.expose().contains(later::TEXT));
        if object.target.is_cluster() {
            place(pass, &mut object)?;
            let key = object.key();
            tidy::tidy(&key, &mut object.body).map_err(|error| error.about(&key))?;
            if run.options.sandbox && !nodeless::switch_off(&key, &mut object.body) {
                continue;
            }
        }
        match (object.mode, patches.get_mut(&object.key())) {
            (Mode::Patch, Some((first, was_pending))) => {
                append(&mut first.body, object.body);
                *was_pending |= pending;
            }
            (Mode::Patch, None) => drop(patches.insert(object.key(), (object, pending))),
            _ => placed.push((object, pending)),
        }
    }
    let planned = pass.planned.as_ref().and_then(|planned| planned.result(index));
    let planned: HashMap<_, _> = planned.iter().flat_map(|it| &it.objects).map(|it| (&it.slot, it)).collect();
    let wanted = |(mut object, pending): (Object, bool)| {
        let patcher = (object.mode == Mode::Patch).then(|| run.owner.patcher(&identity.original));
        let (slot, digest) = (Slot { key: object.key(), patcher }, names::digest(&object.body));
        if run.reach == Reach::Clusters && object.target.is_cluster() && object.mode != Mode::Read {
            exposure::note(&run.masker, &slot, &mut object.body);
        }
        run.share_credentials(&mut object.target);
        let wanted = Wanted { slot, object, instance: index, digest, pending };
        // Most objects turn out as planned, and then one copy will do.
        let same = planned.get(&wanted.slot).copied().filter(|planned| planned.as_ref() == &wanted);
        same.map_or_else(|| Arc::new(wanted), Arc::clone)
    };
    let mut all: Vec<_> = placed.into_iter().chain(patches.into_values()).map(wanted).collect();
    let filled = all.iter().filter(|wanted| matches!(wanted.object.mode, Mode::Own | Mode::Ensure));
    let used: HashSet<_> = filled.map(|wanted| kinds::namespace_of(wanted.key())).collect();
    all.retain(|wanted| {
        wanted.object.mode != Mode::Ensure
            || !kinds::is_namespace(wanted.key())
            || used.contains(wanted.key())
    });
    all.sort_by_key(|wanted| kinds::rank(wanted.key()));
    Ok(all)
}

/// Gives the object a namespace if its kind has one, and takes it away if not.
fn place(pass: &Pass, object: &mut Object) -> Result<()> {
    let key = object.key();
    if object.mode != Mode::Read {
        check_name(&key).map_err(|error| error.about(&key))?;
    }
    if !is_namespaced(pass, object, &key)? {
        object.body["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("namespace"));
    } else if key.namespace.is_empty() {
        let namespace = object
            .default_namespace
            .as_deref()
            .ok_or_else(|| Error::new(format!("{key} needs a namespace")))?;
        object.body["metadata"]["namespace"] = namespace.into();
    }
    Ok(())
}

/// The server cannot check an object whose namespace is still to come, and by then others have been written.
fn check_name(key: &Key) -> Result<()> {
    let Key { name, kind, .. } = key;
    if let Some(limit) = kinds::name_limit(key).filter(|limit| name.len() > *limit) {
        let length = name.len();
        return Err(Error::new(format!("the name has {length} characters, and a {kind} may have {limit}")));
    }
    let is_word = |word: &str| {
        !word.is_empty()
            && word.trim_matches('-') == word
            && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    if kinds::has_dns_name(key) && !name.split('.').all(is_word) && !later::within(&name.as_str().into()) {
        return Err(Error::new(
            "a name is made of lower-case letters and digits, with `-` or `.` between them",
        ));
    }
    Ok(())
}

fn is_namespaced(pass: &Pass, object: &Object, key: &Key) -> Result<bool> {
    if pass.run.reach == Reach::Clusters
        && let Some(resource) =
            pass.run.cluster(&object.target)?.discovery().versions(&key.group, &key.kind).next()
    {
        return Ok(resource.namespaced);
    }
    // Only a group with a dot can be custom, and only then is another pass worth its time.
    let facts =
        if key.group.contains('.') { pass.read_facts(&Defined::topic(&key.target)) } else { Arc::default() };
    let defined = facts
        .iter()
        .find(|fact| fact.value["kind"] == key.kind.as_str() && fact.value["group"] == key.group.as_str());
    let placed = !key.namespace.is_empty() || object.default_namespace.is_some();
    Ok(defined.map_or_else(
        || placed && !kinds::is_cluster_scoped(&key.kind),
        |fact| fact.value["namespaced"] == true,
    ))
}

/// One field manager has one manifest for an object, so an instance's patches of it are joined.
fn append(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(name, value)| append(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => {
            let new: Vec<_> = more.into_iter().filter(|item| !items.contains(item)).collect();
            items.extend(new);
        }
        (into, more) => *into = more,
    }
}
