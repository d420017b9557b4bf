//! Reading and writing revisions. Each is a Secret `lodestate-ID.revision-N`, and what is too
//! large for that is in Secrets `lodestate-ID.part-DIGEST`, which never change.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::future::try_join_all;
use lodestate_model::{Key, json::text};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    choice,
    head::{Blob, Head},
};
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{ApiError, Deletion, Resource, Selection, Write},
    state::{
        document::{FORMAT_ANNOTATION, SHARD, WRITER_ANNOTATION},
        format::FORMAT,
        gzip,
        place::Place,
    },
};

/// Each has the project's id as its value. They differ from that of state, so that reading
/// state reads no revision.
const HEAD_LABEL: &str = "lodestate.dev/revision-of";
const PART_LABEL: &str = "lodestate.dev/part-of";
const HEAD_KEY: &str = "revision.json";
const PART_KEY: &str = "part";
/// Every run with changes reads all heads, so they must be small.
const LARGEST_INLINE: usize = 8 * 1024;

pub(crate) struct History {
    place: Arc<Place>,
    /// By number; none for one that cannot be read.
    heads: BTreeMap<u64, Option<Head>>,
    /// The digests of the parts that are stored.
    parts: BTreeSet<String>,
    /// Those that are still to be, with their content.
    unsaved: BTreeMap<String, Vec<u8>>,
}

impl History {
    pub(crate) async fn read(place: &Arc<Place>) -> Result<Self> {
        let list = async |label: &str, metadata_only| {
            let selection = Selection {
                labels: format!("{label}={}", place.project),
                metadata_only,
                ..Selection::within(&place.namespace)
            };
            let listed = place.cluster.api.list(&secrets(), &selection).await;
            listed.map_err(|error| place.denied(error))
        };
        let (heads, parts) = tokio::try_join!(list(HEAD_LABEL, false), list(PART_LABEL, true))?;
        let name_end = |object: &Value| {
            let (_, end) = text(&object["metadata"]["name"]).rsplit_once('-')?;
            Some(end.to_owned())
        };
        let head = |object: &Value| {
            let content = STANDARD.decode(text(&object["data"][HEAD_KEY])).ok();
            let head = content.and_then(|it| serde_json::from_slice(&it).ok());
            Some((name_end(object)?.parse().ok()?, head))
        };
        Ok(Self {
            place: place.clone(),
            heads: heads.iter().filter_map(head).collect(),
            parts: parts.iter().filter_map(name_end).collect(),
            unsaved: BTreeMap::new(),
        })
    }

    /// The revisions of the state with this `lineage`, oldest first.
    pub(crate) fn of(&self, lineage: &str) -> Vec<&Head> {
        let heads = self.heads.values().flatten();
        heads.filter(|head| head.lineage == lineage).collect()
    }

    /// The numbers of those that cannot be read.
    pub(crate) fn damaged(&self) -> impl Iterator<Item = u64> {
        let damaged = self.heads.iter().filter(|(_, head)| head.is_none());
        damaged.map(|(number, _)| *number)
    }

    /// The highest number that is taken; 0 if none is.
    pub(crate) fn last_number(&self) -> u64 {
        self.heads.keys().last().copied().unwrap_or(0)
    }

    /// `content` as a blob, whose parts are stored with the next head.
    pub(crate) fn pack(&mut self, content: &impl Serialize) -> Result<Blob> {
        let packed = gzip::pack(content).map_err(Error::new)?;
        if packed.len() <= LARGEST_INLINE {
            return Ok(Blob::Inline(STANDARD.encode(packed)));
        }
        let mut digests = Vec::new();
        for part in packed.chunks(SHARD) {
            let digest = hex::encode(&Sha256::digest(part)[..16]);
            if !self.parts.contains(&digest) {
                self.unsaved.insert(digest.clone(), part.to_vec());
            }
            digests.push(digest);
        }
        Ok(Blob::Parts(digests))
    }

    /// The content of a blob of the revision with this `number`.
    pub(crate) async fn unpack<T: DeserializeOwned>(&self, number: u64, blob: &Blob) -> Result<T> {
        let damaged = |cause: &dyn std::fmt::Display| {
            let message = format!("revision {number} is damaged ({cause}): choose another");
            Error::of(Code::StateDamaged, message)
        };
        let read = async |digest: &String| {
            let key = self.key("part", digest);
            let part = self.place.cluster.api.get(&secrets(), &key).await;
            let part = part.map_err(|error| self.place.denied(error))?;
            let part = part.ok_or_else(|| damaged(&format!("{key} is missing")))?;
            Result::<_>::Ok(text(&part["data"][PART_KEY]).to_owned())
        };
        let pieces = match blob {
            Blob::Inline(content) => vec![content.clone()],
            Blob::Parts(digests) => try_join_all(digests.iter().map(|it| read(it))).await?,
        };
        let mut packed = Vec::new();
        for piece in pieces {
            let decoded = STANDARD.decode_vec(piece, &mut packed);
            decoded.map_err(|error| damaged(&error))?;
        }
        let content = gzip::unpack(&packed).map_err(|error| damaged(&error))?;
        serde_json::from_slice(&content)
            .map_err(|it| damaged(&format!("at column {}", it.column())))
    }

    /// Stores a new revision, or this run's own once more.
    pub(crate) async fn save(&mut self, head: Head) -> Result<()> {
        let mut writes = Vec::new();
        for (digest, content) in &self.unsaved {
            writes.push(self.create_part(digest, content));
        }
        try_join_all(writes).await?;
        self.parts
            .extend(std::mem::take(&mut self.unsaved).into_keys());

        let number = head.number();
        let key = self.key("revision", &number.to_string());
        let mut object = self.object(&key, (HEAD_LABEL, HEAD_KEY), &serde_json::to_vec(&head)?);
        if self.heads.contains_key(&number) {
            // An empty version replaces whatever is there. No other run writes this object.
            object["metadata"]["resourceVersion"] = "".into();
        }
        match self.put(&key, &object).await {
            Err(error) if error.is_conflict() && self.is_own(&key).await? => {}
            written => written.map_err(|error| self.place.denied(error))?,
        }
        self.heads.insert(number, Some(head));
        Ok(())
    }

    /// Deletes all but the last `count` revisions of this `lineage` and the ways back.
    pub(crate) async fn trim(&mut self, lineage: &str, count: usize) -> Result<()> {
        let revisions = Vec::from_iter(self.of(lineage).into_iter().map(|head| &head.summary));
        self.keep_only(&choice::kept(&revisions, count)).await
    }

    pub(crate) async fn clear(&mut self) -> Result<()> {
        self.keep_only(&BTreeSet::new()).await
    }

    /// Heads go first, so that none is left without its parts.
    async fn keep_only(&mut self, numbers: &BTreeSet<u64>) -> Result<()> {
        let old = self
            .heads
            .extract_if(.., |number, _| !numbers.contains(number));
        let old = Vec::from_iter(old.map(|(number, _)| number.to_string()));
        try_join_all(old.iter().map(|it| self.delete("revision", it))).await?;
        let needed = BTreeSet::from_iter(self.heads.values().flatten().flat_map(Head::parts));
        let unused = Vec::from_iter(self.parts.extract_if(.., |part| !needed.contains(part)));
        try_join_all(unused.iter().map(|it| self.delete("part", it))).await?;
        Ok(())
    }

    async fn create_part(&self, digest: &str, content: &[u8]) -> Result<()> {
        let key = self.key("part", digest);
        let object = self.object(&key, (PART_LABEL, PART_KEY), content);
        match self.put(&key, &object).await {
            Err(error) if !error.is_conflict() => Err(self.place.denied(error)),
            _ => Ok(()),
        }
    }

    /// Whether this run has made the object, by a request whose answer was lost.
    async fn is_own(&self, key: &Key) -> Result<bool> {
        let object = self.place.cluster.api.get(&secrets(), key).await?;
        Ok(object
            .is_some_and(|it| it["metadata"]["annotations"][WRITER_ANNOTATION] == *self.place.run))
    }

    async fn put(&self, key: &Key, object: &Value) -> Result<(), ApiError> {
        let api = &self.place.cluster.api;
        api.put(&secrets(), key, object, Write::Real)
            .await
            .map(drop)
    }

    async fn delete(&self, sort: &str, id: &str) -> Result<()> {
        let api = &self.place.cluster.api;
        let key = self.key(sort, id);
        let deleted = api.delete(&secrets(), &key, Deletion::by_name()).await;
        deleted.map(drop).map_err(|error| self.place.denied(error))
    }

    fn key(&self, sort: &str, id: &str) -> Key {
        let place = &self.place;
        let name = format!("{}.{sort}-{id}", place.name());
        secrets().key(&place.cluster.id, &place.namespace, &name)
    }

    fn object(&self, key: &Key, (label, data_key): (&str, &str), content: &[u8]) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Secret",
            "metadata": {
                "name": key.name, "namespace": key.namespace,
                "labels": {label: self.place.project},
                "annotations": {FORMAT_ANNOTATION: FORMAT.to_string(), WRITER_ANNOTATION: self.place.run},
            },
            "data": {data_key: STANDARD.encode(content)},
        })
    }
}

fn secrets() -> Resource {
    Resource::builtin("v1", "Secret")
}
