//! A unit's objects, made ready for the engine: tidied, placed in their namespaces and identified.

use std::collections::HashSet;

use indexmap::IndexMap;
use lodestate_model::{
    Exchange, Key, Mode, Object, Role, SecretScope, names, question::Defined, unknown,
};
use serde_json::{Value, json};

use super::{evaluated::Wanted, evaluator::Evaluator, instances::Instance, tidy};
use crate::{
    ciphertext,
    error::{Error, Result},
    exposure, kinds, owner,
    provenance::Provenance,
    state::EntryId,
};

/// Which of an instance's objects hold an unknown value.
pub(super) enum Pending {
    None,
    /// Those in which a placeholder stands. The sets have kinds and names.
    Marked {
        /// These too: a chart or a kustomization was built from an unknown value, and may
        /// have encoded or hashed it.
        rendered: HashSet<(String, String)>,
        /// Not these, which only look as if they had one.
        known: HashSet<(String, String)>,
    },
    All,
}

impl Pending {
    fn includes(&self, object: &Object) -> bool {
        let is_pending = match self {
            Self::None => false,
            Self::Marked { rendered, known } => {
                let Key { kind, name, .. } = object.key();
                let id = (kind, name);
                let is_marked = rendered.contains(&id) || unknown::within(&object.body);
                (is_marked && !known.contains(&id))
                    || object.target.credentials.expose().contains(unknown::TEXT)
            }
            Self::All => true,
        };
        is_pending || object.target.pending
    }
}

pub(super) struct Preparing<'a> {
    pub(super) evaluator: &'a Evaluator,
    pub(super) exchange: &'a Exchange,
    pub(super) instance: &'a Instance,
    pub(super) secrets: &'a SecretScope,
    pub(super) pending: &'a Pending,
    /// Its objects as they come out with decoys, and the secrets that had none.
    pub(super) decoys: Option<(&'a [Wanted], &'a SecretScope)>,
}

impl Preparing<'_> {
    /// The instance's objects in the order of writing.
    pub(super) fn prepare(&self, objects: Vec<Object>) -> Result<Vec<Wanted>> {
        let mut placed = Vec::new();
        let mut patches: IndexMap<Key, (Object, bool)> = IndexMap::new();
        for mut object in objects {
            tidy::check_shape(&object.body)?;
            ciphertext::refuse_within(&object.body).map_err(|error| error.about(object.key()))?;
            // This comes before a Secret's text is encoded.
            let pending = self.pending.includes(&object);
            if object.target.is_cluster() && !self.fit(&mut object)? {
                continue;
            }
            match (object.mode, patches.get_mut(&object.key())) {
                _ if object.role == Some(Role::Listeners) => placed.push((object, pending)),
                (Mode::Patch, Some((first, was_pending))) => {
                    append(&mut first.body, object.body);
                    *was_pending |= pending;
                }
                (Mode::Patch, None) => drop(patches.insert(object.key(), (object, pending))),
                _ => placed.push((object, pending)),
            }
        }
        let all = placed.into_iter().chain(patches.into_values());
        let mut all: Vec<_> = all
            .map(|(object, pending)| self.identify(object, pending))
            .collect();
        let filled = all
            .iter()
            .filter(|wanted| matches!(wanted.object.mode, Mode::Own | Mode::Ensure));
        let used: HashSet<_> = filled
            .map(|wanted| kinds::namespace_of(wanted.key()))
            .collect();
        all.retain(|wanted| {
            let is_ensured_namespace =
                wanted.object.mode == Mode::Ensure && kinds::is_namespace(wanted.key());
            !is_ensured_namespace || used.contains(wanted.key())
        });
        all.sort_by_key(|wanted| kinds::rank(wanted.key(), wanted.body()));
        Ok(all)
    }

    /// Makes a manifest one that its cluster takes. False if it is not to be applied there at all.
    fn fit(&self, object: &mut Object) -> Result<bool> {
        self.place(object)?;
        let key = object.key();
        tidy::tidy(&key, &mut object.body).map_err(|error| error.about(&key))?;
        let targets = &self.evaluator.sources.targets;
        if kinds::is_crd(&key) && targets.access.of(&object.target).reachable {
            kinds::fit_crd(
                &mut object.body,
                &targets.clusters.get(&object.target)?.version,
            );
        }
        if let Some(Role::Job { described, .. }) = &mut object.role {
            let mut job = json!({"metadata": {}, "spec": described.take()});
            tidy::tidy(&key, &mut job)?;
            **described = job["spec"].take();
        }
        let has_nodes = self
            .evaluator
            .sources
            .targets
            .access
            .of(&object.target)
            .has_nodes;
        Ok(has_nodes || (kinds::of(&key).fit_without_nodes)(&mut object.body))
    }

    fn identify(&self, mut object: Object, pending: bool) -> Wanted {
        let key = object.key();
        let mut patcher = (object.mode == Mode::Patch)
            .then(|| self.evaluator.owner.patcher(&self.instance.original));
        if let Some(patcher) = patcher
            .as_mut()
            .filter(|_| object.role == Some(Role::Listeners))
        {
            patcher.push_str(EntryId::LISTENERS);
        }
        let digest = names::digest(&object.body);
        let reachable = self
            .evaluator
            .sources
            .targets
            .access
            .of(&object.target)
            .reachable;
        let mut holds_secrets = kinds::of(&key).is_secret;
        if !object.target.is_cluster() {
            holds_secrets = self.secrets.finds(&object.body.to_string());
        } else if reachable && object.mode != Mode::Read {
            if self.instance.settings.protect && object.mode == Mode::Own {
                owner::mark_protected(&mut object.body);
            }
            let contrast = self.decoys.and_then(|(objects, certain)| {
                let is_same = |it: &&Wanted| *it.key() == key && it.object.mode == object.mode;
                Some((objects.iter().find(is_same)?.body(), certain))
            });
            let provenance = Provenance {
                secrets: self.secrets,
                contrast,
            };
            holds_secrets |= exposure::note(provenance, patcher.as_deref(), &mut object.body);
        }
        let rules = self.instance.settings.ignore_fields.iter();
        let rules = rules.filter(|rule| rule.is_for(&key.kind, &key.name));
        let ignored = rules.flat_map(|rule| rule.paths.clone()).collect();
        let instance = self.instance.name.clone();
        Wanted {
            entry_id: EntryId { key, patcher },
            object,
            instance,
            digest,
            pending,
            ignored,
            wait_for: Vec::new(),
            digest_key: holds_secrets.then(|| self.evaluator.digest_key.clone()),
        }
    }

    /// Gives the object a namespace if its kind has one, and takes it away if not.
    fn place(&self, object: &mut Object) -> Result<()> {
        let key = object.key();
        if object.mode != Mode::Read {
            tidy::check_name(&key).map_err(|error| error.about(&key))?;
        }
        if !self.is_namespaced(object, &key)? {
            object.body["metadata"]
                .as_object_mut()
                .map(|metadata| metadata.shift_remove("namespace"));
        } else if key.namespace.is_empty() {
            let namespace = object.default_namespace.as_deref();
            let namespace =
                namespace.ok_or_else(|| Error::new(format!("{key} needs a namespace")))?;
            object.body["metadata"]["namespace"] = namespace.into();
        }
        Ok(())
    }

    fn is_namespaced(&self, object: &Object, key: &Key) -> Result<bool> {
        let targets = &self.evaluator.sources.targets;
        if targets.access.of(&object.target).reachable {
            let discovery = targets.clusters.get(&object.target)?.discovery();
            if let Some(resource) = discovery.versions(&key.group, &key.kind).next() {
                return Ok(resource.namespaced);
            }
        }
        // Only a group with a dot can be custom, and only then is another pass worth its time.
        if key.group.contains('.') {
            let crds = self.exchange.read(&Defined::topic(&key.target)).facts;
            let defines = |crd: &Value| {
                crd["kind"] == key.kind.as_str() && crd["group"] == key.group.as_str()
            };
            if let Some(crd) = crds.iter().find(|crd| defines(&crd.value)) {
                return Ok(crd.value["namespaced"] == true);
            }
        }
        let is_placed = !key.namespace.is_empty() || object.default_namespace.is_some();
        Ok(is_placed && !kinds::is_cluster_scoped(&key.kind))
    }
}

/// One field manager has one manifest for an object, so an instance's patches of it are joined.
fn append(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(fields), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(name, value)| append(fields.entry(name).or_insert(Value::Null), value));
        }
        (Value::Array(items), Value::Array(more)) => {
            let new: Vec<_> = more
                .into_iter()
                .filter(|item| !items.contains(item))
                .collect();
            items.extend(new);
        }
        (into, more) => *into = more,
    }
}
