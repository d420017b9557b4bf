//! What a pod's containers need of it.

use std::collections::{BTreeMap, BTreeSet};

use lodestate_model::{Context, Error, Result, names, pods, unknown};
use serde_json::{Value, json};

use crate::{Kind, Reference, Resource, Slot, TunDevicePolicy, Usage, data, merge, native::items};

const TUN_DEVICE: &str = "/dev/net/tun";

/// Gathers a pod's volumes and the objects that it uses.
pub(super) struct Pod<'a> {
    slot: &'a Slot<'a>,
    /// Follows the workload's name in the names of its objects, to tell a patch's from the owner's.
    suffix: String,
    checksums: BTreeMap<String, String>,
    pub(super) volumes: Vec<Value>,
    /// The mounts that every container gets.
    pub(super) mounts: Vec<Value>,
    pub(super) claim_templates: Vec<Value>,
    /// The names of the `storage` entries that get a PersistentVolumeClaim of their own.
    pub(super) storage_names: BTreeSet<String>,
    /// Whether it mounts a PersistentVolumeClaim that only one node can.
    pub(super) exclusive_storage: bool,
    /// The names of the containers with `enableTun`.
    pub(super) tunnelled: Vec<String>,
    /// The names of those with `readinessProbe: false`.
    pub(super) unprobed: Vec<String>,
}

impl<'a> Pod<'a> {
    pub(super) fn new(cx: &Context<'_>, slot: &'a Slot<'a>) -> Self {
        Self {
            slot,
            suffix: if slot.usage() == Usage::Create {
                String::new()
            } else {
                format!("-{}", cx.name())
            },
            checksums: BTreeMap::new(),
            volumes: Vec::new(),
            mounts: Vec::new(),
            claim_templates: Vec::new(),
            storage_names: BTreeSet::new(),
            exclusive_storage: false,
            tunnelled: Vec::new(),
            unprobed: Vec::new(),
        }
    }

    /// An object that belongs to the workload.
    pub(super) fn companion(&self, kind: Kind, role: &str) -> Slot<'a> {
        self.slot.sibling(kind, &format!("{}{role}", self.suffix))
    }

    /// The workload.
    pub(super) fn owner(&self) -> &'a Slot<'a> {
        self.slot
    }

    /// Notes that the pod uses an object, and returns that object's name.
    pub(super) fn uses<'r>(&mut self, object: &'r impl AsRef<Resource>) -> Result<&'r str> {
        let object = object.as_ref();
        object.require_beside(self.slot.cluster(), self.slot.resource().namespace())?;
        if let Some(checksum) = &object.checksum {
            self.checksums.insert(id_of(object), checksum.clone());
        }
        Ok(object.name())
    }

    pub(super) fn refer<'r>(
        &mut self,
        reference: &'r Reference<impl AsRef<Resource>>,
    ) -> Result<&'r str> {
        reference
            .entity()
            .map_or(Ok(reference.name()), |entity| self.uses(entity))
    }

    /// Adds a volume under the name `wanted`, or a derived one if that is taken or no label.
    pub(super) fn add_volume(&mut self, wanted: &str, source: Value) -> String {
        if names::is_label(wanted) && self.add_named_volume(wanted, source.clone()).is_ok() {
            return wanted.to_owned();
        }
        let name = label(wanted, &names::digest(&source));
        // The digest is the source's, so a volume that has this name already is this very one.
        self.add_named_volume(&name, source).ok();
        name
    }

    pub(super) fn add_named_volume(&mut self, name: &str, source: Value) -> Result<()> {
        let mut volume = json!({"name": name});
        merge(&mut volume, source);
        match self.volumes.iter().find(|other| other["name"] == name) {
            Some(other) if *other != volume => {
                return Err(Error::new(format!(
                    "two different volumes are named `{name}`: rename one"
                )));
            }
            Some(_) => {}
            None => self.volumes.push(volume),
        }
        Ok(())
    }

    /// Gives every container the mounts of `files` and `storage`, except where it has one
    /// of its own.
    pub(super) fn mount_shared(&self, spec: &mut Value) {
        for container in containers_mut(spec).filter(|_| !self.mounts.is_empty()) {
            let own = items(&container["volumeMounts"]);
            let free = |mount: &&Value| {
                own.iter()
                    .all(|other| other["mountPath"] != mount["mountPath"])
            };
            container["volumeMounts"] = self
                .mounts
                .iter()
                .filter(free)
                .chain(own)
                .cloned()
                .collect();
        }
    }

    /// Gives the device to the containers that asked. It comes after the native fields
    /// are merged, which would replace the list of capabilities.
    pub(super) fn enable_tun(&self, spec: &mut Value) {
        let policy = self.slot.cluster().quirks.tun_device_policy.as_ref();
        for container in
            containers_mut(spec).filter(|c| self.tunnelled.iter().any(|name| c["name"] == *name))
        {
            let mut added = items(&container["securityContext"]["capabilities"]["add"]).to_vec();
            if !added.contains(&"NET_ADMIN".into()) {
                added.push("NET_ADMIN".into());
            }
            merge(
                container,
                json!({"securityContext": {"capabilities": {"add": added}}}),
            );
            let device = match policy {
                Some(TunDevicePolicy::Plugin {
                    resource_name,
                    resource_value,
                }) => {
                    json!({"resources": {"limits": {resource_name: resource_value}}})
                }
                _ => json!({"volumeMounts": [{"name": "tun-device", "mountPath": TUN_DEVICE}]}),
            };
            merge(container, device);
        }
        if !self.tunnelled.is_empty() && !matches!(policy, Some(TunDevicePolicy::Plugin { .. })) {
            let volume = json!({"name": "tun-device", "hostPath": {"path": TUN_DEVICE, "type": "CharDevice"}});
            merge(spec, json!({"volumes": [volume]}));
        }
    }

    /// Names the Secrets and ConfigMaps that the pod's `spec` derives by their content.
    /// Their names then say all that their checksums did.
    pub(super) fn name_by_content(&mut self, cx: &mut Context<'_>, spec: &mut Value) -> Result<()> {
        for (slot, pointer) in self.used_in(spec) {
            if let Some(name) = data::name_by_content(cx, &slot)? {
                self.checksums.remove(&id_of(slot.resource()));
                spec.pointer_mut(&pointer)
                    .into_iter()
                    .for_each(|it| *it = name.as_str().into());
            }
        }
        Ok(())
    }

    /// Notes the content of the project's Secrets and ConfigMaps that `spec` merely
    /// names, and returns a digest of it if there is any.
    pub(super) fn follow_names(
        &mut self,
        cx: &mut Context<'_>,
        spec: &Value,
    ) -> Result<Option<String>> {
        let mut named = BTreeMap::new();
        for (slot, _) in self.used_in(spec) {
            let checksum = data::checksum_by_name(cx, &slot)?;
            named.extend(checksum.map(|it| (id_of(slot.resource()), it)));
        }
        let digest = (!named.is_empty()).then(|| names::digest(&json!(named)));
        self.checksums.extend(named);
        Ok(digest)
    }

    /// Each Secret and ConfigMap in `spec`, with the JSON pointer of its name.
    fn used_in(&self, spec: &Value) -> Vec<(Slot<'a>, String)> {
        let namespace = Some(self.slot.resource().namespace());
        let slot = |used: pods::Use<'_>| {
            let kind = if used.kind == Kind::SECRET.name {
                Kind::SECRET
            } else {
                Kind::CONFIG_MAP
            };
            (
                Slot::new(self.slot.cluster(), kind, namespace, used.name),
                used.pointer,
            )
        };
        pods::uses(spec).into_iter().map(slot).collect()
    }

    /// Annotates the template with a value that changes with the content of what the pod uses.
    pub(super) fn stamp(&self, cx: &mut Context<'_>, template: &mut Value) {
        if self.checksums.is_empty() {
            return;
        }
        let unknown = self
            .checksums
            .values()
            .any(|checksum| checksum == unknown::TEXT);
        let checksum = if unknown {
            cx.later_text().to_owned()
        } else {
            names::digest(&json!(self.checksums))
        };
        let key = names::shorten(&format!("checksum{}", self.suffix), names::LABEL_LIMIT);
        merge(
            template,
            json!({"metadata": {"annotations": {format!("lodestate.dev/{key}"): checksum}}}),
        );
    }
}

fn id_of(object: &Resource) -> String {
    format!("{}/{}", object.kind, object.name())
}

/// Every container of a pod spec, init containers included.
pub(super) fn containers_mut(spec: &mut Value) -> impl Iterator<Item = &mut Value> {
    let fields = spec.as_object_mut().into_iter().flatten();
    let lists = fields.filter(|(name, _)| matches!(name.as_str(), "containers" | "initContainers"));
    lists
        .filter_map(|(_, list)| list.as_array_mut())
        .flatten()
        .filter(|container| container.is_object())
}

/// A DNS label that resembles `text`, told apart from similar ones by the start of `digest`.
pub(super) fn label(text: &str, digest: &str) -> String {
    let words = text
        .split(|letter: char| !letter.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    let words: Vec<_> = words.chain(digest.get(..6)).collect();
    names::shorten(&words.join("-").to_ascii_lowercase(), names::LABEL_LIMIT)
}

/// A DNS label that no other path has.
pub(super) fn path_label(path: &str) -> String {
    match path
        .bytes()
        .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'/'))
    {
        true => label(path, ""),
        false => label(path, &names::digest(&path.into())),
    }
}

pub(super) fn require_absolute(path: &str) -> Result<()> {
    if !path.starts_with('/') || path.trim_matches('/').is_empty() {
        return Err(Error::new(format!(
            "`{path}` must be an absolute path below `/`, such as `/etc/app`"
        )));
    }
    Ok(())
}
