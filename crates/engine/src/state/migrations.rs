//! The images that each workload's `beforeRollout` has succeeded with, each joined with the
//! databases that it has met.

use lodestate_model::{Key, names};
use serde::{Deserialize, Serialize};

/// So many of a workload's images are remembered.
const REMEMBERED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Migrations(Vec<Migrated>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Migrated {
    /// The first name of its instance.
    instance: String,
    job: Key,
    /// Their short digests, oldest first.
    images: Vec<String>,
}

impl Migrations {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has_run(&self, job: &Key, image: &str) -> bool {
        let mut all = self.0.iter();
        all.any(|it| it.job == *job && it.images.contains(&digest(image)))
    }

    pub(super) fn add(&mut self, instance: String, job: Key, image: &str) {
        let earlier = self.0.extract_if(.., |it| it.job == job);
        let mut images = Vec::from_iter(earlier.flat_map(|it| it.images));
        images.push(digest(image));
        images.drain(..images.len().saturating_sub(REMEMBERED));
        self.0.push(Migrated {
            instance,
            job,
            images,
        });
    }

    /// Forgets those of the instances whose first names `stays` does not pick.
    pub(super) fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        self.0.retain(|it| stays(&it.instance));
    }
}

fn digest(image: &str) -> String {
    names::digest(&image.into())[..12].to_owned()
}
