//! One JSON document of any size, replaced atomically, in ConfigMaps or in Secrets.
//!
//! The document is compressed and cut into shards. The head object holds the first shard
//! and names the others, which are written before it and never changed, so a reader sees
//! the old document or the new.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    format::{self, FORMAT, Versioned},
    gzip,
    place::{LABEL, Place},
};
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{ApiError, Deletion, Resource, Selection, Write},
};

/// Well under the limit of 1 MiB for one object.
pub(super) const SHARD: usize = 700 * 1024;
pub(super) const FORMAT_ANNOTATION: &str = "lodestate.dev/format";
const SHARDS_ANNOTATION: &str = "lodestate.dev/shards";
pub(super) const WRITER_ANNOTATION: &str = "lodestate.dev/writer";
const DATA_KEY: &str = "state.json.gz";

pub(super) struct Document {
    resource: Resource,
    /// The head's resource version, if there is a head.
    version: Option<String>,
    /// The names of the other objects with the state's label, whether the head names them or not.
    shards: Vec<String>,
}

impl Document {
    pub(super) fn new(kind: &str) -> Self {
        Self {
            resource: Resource::builtin("v1", kind),
            version: None,
            shards: Vec::new(),
        }
    }

    fn exists(&self) -> bool {
        self.version.is_some()
    }

    fn data_field(&self) -> &'static str {
        if self.resource.kind == "Secret" {
            "data"
        } else {
            "binaryData"
        }
    }

    /// Finds the document's objects, in one list so that they belong together.
    async fn locate(&mut self, place: &Place) -> Result<Vec<Value>> {
        let objects = self.list(place, false).await?;
        let names = objects
            .iter()
            .filter_map(|object| object["metadata"]["name"].as_str());
        self.shards = names
            .filter(|shard| *shard != place.name())
            .map(str::to_owned)
            .collect();
        self.version = head_version(place, &objects);
        Ok(objects)
    }

    async fn list(&self, place: &Place, metadata_only: bool) -> Result<Vec<Value>> {
        let labels = place.selector();
        let selection = Selection {
            labels,
            metadata_only,
            ..Selection::within(&place.namespace)
        };
        place
            .cluster
            .api
            .list(&self.resource, &selection)
            .await
            .map_err(|error| place.denied(error))
    }

    pub(super) async fn load<T: Versioned>(&mut self, place: &Place) -> Result<Option<T>> {
        let objects = self.locate(place).await?;
        let named = |name: &str| {
            objects
                .iter()
                .find(|object| object["metadata"]["name"] == name)
        };
        let head_name = place.name();
        let Some(head) = named(&head_name) else {
            return Ok(None);
        };
        let annotation = |name: &str| {
            head["metadata"]["annotations"][name]
                .as_str()
                .unwrap_or_default()
        };
        let format = format::check(annotation(FORMAT_ANNOTATION).parse().ok())?;
        let damaged = |cause: &dyn std::fmt::Display| {
            Error::of(
                Code::StateDamaged,
                format!(
                    "the state in {} {}/{head_name} is damaged ({cause}): restore it with `lodestate state import --replace`",
                    self.resource.kind, place.namespace
                ),
            )
        };
        let mut packed = Vec::new();
        for shard in [head_name.as_str()]
            .into_iter()
            .chain(annotation(SHARDS_ANNOTATION).split_terminator(','))
        {
            let data = named(shard).and_then(|object| object[self.data_field()][DATA_KEY].as_str());
            let data = data.ok_or_else(|| damaged(&format!("the data of {shard} is missing")))?;
            STANDARD
                .decode_vec(data, &mut packed)
                .map_err(|error| damaged(&error))?;
        }
        let text = gzip::unpack(&packed).map_err(|error| damaged(&error))?;
        let content = T::parse(format, &text)
            .map_err(|error| damaged(&format!("at column {}", error.column())))?;
        Ok(Some(content))
    }

    pub(super) async fn is_stale(&self, place: &Place) -> Result<bool> {
        Ok(head_version(place, &self.list(place, true).await?) != self.version)
    }

    /// Replaces the document by what is [`packed`](gzip::pack), or removes it.
    pub(super) async fn save(&mut self, place: &Place, packed: Option<Vec<u8>>) -> Result<()> {
        let wanted = match packed {
            Some(packed) => self.write(place, &packed).await?,
            None => {
                if self.exists() {
                    self.delete(place, &place.name()).await?;
                }
                self.version = None;
                Vec::new()
            }
        };
        for stale in self.shards.iter().filter(|shard| !wanted.contains(shard)) {
            self.delete(place, stale).await?;
        }
        self.shards = wanted;
        Ok(())
    }

    /// Returns the names of the further shards.
    async fn write(&mut self, place: &Place, packed: &[u8]) -> Result<Vec<String>> {
        let (first, rest) = packed.split_at(packed.len().min(SHARD));
        let mut names = Vec::new();
        for shard in rest.chunks(SHARD) {
            let name = format!(
                "{}.shard-{}",
                place.name(),
                hex::encode(&Sha256::digest(shard)[..8])
            );
            match self.put(place, &self.object(place, &name, shard)).await {
                Err(error) if !error.is_conflict() => return Err(place.denied(error)),
                _ => names.push(name),
            }
        }
        let mut head = self.object(place, &place.name(), first);
        head["metadata"]["annotations"] = json!({FORMAT_ANNOTATION: FORMAT.to_string(), SHARDS_ANNOTATION: names.join(","), WRITER_ANNOTATION: place.run});
        loop {
            head["metadata"]["resourceVersion"] = json!(self.version);
            match self.put(place, &head).await {
                Ok(written) => self.version = head_version(place, &[written]),
                Err(error) if error.is_conflict() => {
                    self.version = self.own_version(place).await?;
                    continue;
                }
                Err(error) => return Err(place.denied(error)),
            }
            return Ok(names);
        }
    }

    /// After a conflict, the head's version if the write that got in between was this
    /// run's own, whose answer was lost.
    async fn own_version(&self, place: &Place) -> Result<Option<String>> {
        let key = self
            .resource
            .key(&place.cluster.id, &place.namespace, &place.name());
        match place.cluster.api.get(&self.resource, &key).await? {
            Some(head)
                if head["metadata"]["annotations"][WRITER_ANNOTATION] == place.run.as_str() =>
            {
                Ok(head_version(place, &[head]))
            }
            _ => Err(Error::of(
                Code::StateConflict,
                format!(
                    "someone else wrote {key} during this run, so the state was not saved: run it again"
                ),
            )),
        }
    }

    fn object(&self, place: &Place, name: &str, data: &[u8]) -> Value {
        json!({
            "apiVersion": "v1", "kind": self.resource.kind,
            "metadata": {"name": name, "namespace": place.namespace, "labels": {LABEL: place.project}},
            self.data_field(): {DATA_KEY: STANDARD.encode(data)},
        })
    }

    async fn put(&self, place: &Place, object: &Value) -> Result<Value, ApiError> {
        place
            .cluster
            .api
            .put(
                &self.resource,
                &lodestate_model::Key::of(&place.cluster.id, object),
                object,
                Write::Real,
            )
            .await
    }

    async fn delete(&self, place: &Place, name: &str) -> Result<()> {
        let key = self.resource.key(&place.cluster.id, &place.namespace, name);
        let deleted = place
            .cluster
            .api
            .delete(&self.resource, &key, Deletion::by_name())
            .await;
        deleted.map(drop).map_err(|error| place.denied(error))
    }
}

fn head_version(place: &Place, objects: &[Value]) -> Option<String> {
    let head = objects
        .iter()
        .find(|object| object["metadata"]["name"] == place.name().as_str())?;
    head["metadata"]["resourceVersion"]
        .as_str()
        .map(str::to_owned)
}
