//! What a run has found in the project's files, in a form that can be stored and read again.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};
use sha2::{Digest, Sha256};

use crate::as_list;

/// The size that [`Bundle::pieces`] have on average.
const PIECE: u64 = 256 * 1024;

/// Each answer by the path from the project's folder, and by what was asked about it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Bundle(#[serde(with = "as_list")] pub(super) BTreeMap<(String, Look), Found>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Look {
    Read,
    List,
    Glob,
    IsFile,
    IsFolder,
    IsExecutable,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Found {
    Nothing,
    Present,
    Content(Content),
    /// A secret's file that is an input too, as when it lies in a chart.
    Private,
    /// Each goes on from the path that was asked about, less its last `up` components.
    Paths {
        up: usize,
        #[serde(serialize_with = "as_texts")]
        names: Vec<PathBuf>,
    },
}

fn as_texts<S: Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

#[derive(Clone, PartialEq)]
pub(super) struct Content(pub(super) Arc<[u8]>);

/// Text is not stored in base64, which would compress badly.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Stored<T> {
    Text(T),
    Base64(String),
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match str::from_utf8(&self.0) {
            Ok(text) => Stored::Text(text),
            Err(_) => Stored::Base64(STANDARD.encode(&self.0)),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match Stored::<String>::deserialize(deserializer)? {
            Stored::Text(text) => text.into_bytes(),
            Stored::Base64(text) => STANDARD.decode(text).map_err(D::Error::custom)?,
        };
        Ok(Self(bytes.into()))
    }
}

impl Bundle {
    /// How many answers it has.
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Each file that was read, with its content.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().filter_map(|((name, _), found)| match found {
            Found::Content(content) => Some((name.as_str(), &*content.0)),
            _ => None,
        })
    }

    /// Cuts it so that an edit leaves most pieces as they were, and revisions share those.
    ///
    /// Each file ends its piece with a chance that goes by its size. The lot is drawn from its
    /// name, so no cut depends on any other file.
    pub(crate) fn pieces(self) -> Vec<Self> {
        let mut pieces = Vec::new();
        let mut piece = Self::default();
        for (key, found) in self.0 {
            let size = match &found {
                Found::Content(content) => content.0.len() as u64,
                _ => 0,
            };
            let digest = Sha256::digest(&key.0);
            let lot = u64::from_be_bytes([0, 0, 0, 0, digest[0], digest[1], digest[2], digest[3]]);
            if size >= PIECE {
                pieces.push(std::mem::take(&mut piece));
            }
            piece.0.insert(key, found);
            if lot % PIECE < size {
                pieces.push(std::mem::take(&mut piece));
            }
        }
        pieces.push(piece);
        pieces.retain(|piece| !piece.0.is_empty());
        pieces
    }
}

impl FromIterator<Self> for Bundle {
    fn from_iter<T: IntoIterator<Item = Self>>(pieces: T) -> Self {
        Self(pieces.into_iter().flat_map(|piece| piece.0).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_changes_few_pieces_and_every_byte_comes_back() {
        let pieces = |edited: u8| {
            let file = |number: u8| {
                let size = if number == edited { 30_000 } else { 20_000 };
                let content = Content(vec![number; size].into());
                (
                    (format!("{number}.yaml"), Look::Read),
                    Found::Content(content),
                )
            };
            let pieces = Bundle((0..=200).map(file).collect()).pieces();
            Vec::from_iter(pieces.iter().map(|it| serde_json::to_string(it).unwrap()))
        };
        let before = pieces(255);
        let new = pieces(100).into_iter().filter(|it| !before.contains(it));
        assert!(before.len() > 8 && new.count() <= 2, "{}", before.len());

        let whole: Bundle = before
            .iter()
            .map(|it| serde_json::from_str::<Bundle>(it).unwrap())
            .collect();
        assert_eq!(whole.len(), 201);
        for (name, content) in whole.files() {
            let number: u8 = name.trim_end_matches(".yaml").parse().unwrap();
            assert_eq!(content, [number; 20_000]);
        }
    }
}
