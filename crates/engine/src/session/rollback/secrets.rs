//! Giving an old project today's secrets.
//!
//! Today's are those of the latest revision that had them, and not the checkout's, which may
//! be older than the revision that is gone back to. Their values are read anew.

use std::collections::BTreeMap;

use lodestate_model::project::{Project, SecretSource};

use crate::{
    code::Code,
    disk::Disk,
    error::{Error, Result},
    hint::Hint,
    inputs::{secrets::fetch, sops::Sops},
    session::{
        history::OpenedHistory,
        recipe::{Recipe, secret_digest, with_path},
    },
    state::history::Head,
};

#[derive(Clone)]
pub(super) struct Secrets {
    /// By the names that they have today.
    sources: BTreeMap<String, SecretSource>,
    /// The values of those that this machine has.
    values: BTreeMap<String, String>,
    /// For each generated secret that has been rotated by way of a new name, that name.
    pub(super) successors: BTreeMap<String, String>,
}

impl Secrets {
    /// `recipes` are those of the target and of the revisions since, oldest first.
    pub(super) async fn of(past: &OpenedHistory, recipes: &[Recipe], sops: &Sops) -> Self {
        let mut secrets = Self {
            sources: BTreeMap::new(),
            values: BTreeMap::new(),
            successors: successors(recipes),
        };
        for name in recipes.iter().take(1).flat_map(|it| it.secrets.keys()) {
            let name = secrets.successors.get(name).unwrap_or(name);
            let Some(recorded) = recipes.iter().rev().find_map(|it| it.secrets.get(name)) else {
                continue;
            };
            let mut source = with_path(recorded, &|path| past.source.folder().join(path));
            let mut value = fetch(&source, &Disk, Some(sops)).await;
            // The checkout may have it encrypted for other keys, or from another variable.
            if let Some(own) = past
                .source
                .project
                .secrets
                .get(name)
                .filter(|_| value.is_err())
                && let Ok(Some(own_value)) = fetch(own, &Disk, Some(sops)).await
            {
                source = own.clone();
                value = Ok(Some(own_value));
            }
            secrets
                .values
                .extend(value.ok().flatten().map(|it| (name.clone(), it)));
            secrets.sources.insert(name.clone(), source);
        }
        secrets
    }

    /// Fails if this machine gives a secret a value that was in use once, and is no longer.
    pub(super) fn refuse_outdated(&self, past: &OpenedHistory) -> Result<()> {
        let Some(key) = &past.state.values.digest_key else {
            return Ok(());
        };
        let heads = past.heads();
        // A rotation that has failed may not have taken effect.
        let last_good = heads.iter().rposition(|it| it.summary.is_good());
        let (earlier, current) = heads.split_at(last_good.unwrap_or(0));
        for (name, value) in &self.values {
            let digest = secret_digest(key, value);
            let in_use =
                Vec::from_iter(current.iter().filter_map(|it| it.secret_digests.get(name)));
            let had_it = earlier
                .iter()
                .rfind(|it| it.secret_digests.get(name) == Some(&digest));
            if let Some(old) = had_it.filter(|_| !in_use.is_empty() && !in_use.contains(&&digest)) {
                let message = format!(
                    "the secret `{name}` has the value here that it had in revision {}, and has been changed \
                     since. Give it today's",
                    old.number()
                );
                return Err(Error::of(Code::SecretUnavailable, message).hint(Hint::Force(None)));
            }
        }
        Ok(())
    }

    /// About those that are no longer what they were for `target`.
    pub(super) fn warnings(&self, past: &OpenedHistory, target: &Head) -> Vec<String> {
        let key = past.state.values.digest_key.as_deref().unwrap_or_default();
        let changed = self.values.iter().filter(|(name, value)| {
            let then = target.secret_digests.get(*name);
            then.is_some_and(|then| secret_digest(key, value) != *then)
        });
        let changed = changed.map(|(name, _)| {
            format!("the secret `{name}` has changed since, and keeps today's value")
        });
        let rotated = self.successors.iter();
        let rotated = rotated.map(|(old, new)| {
            format!("the generated secret `{new}` has taken the place of `{old}`, and stays")
        });
        changed.chain(rotated).collect()
    }

    pub(super) fn give_to(&self, project: &mut Project) {
        project.secrets = self.sources.clone().into_iter().collect();
        for name in project.instances.iter_mut().flat_map(|it| &mut it.secrets) {
            if let Some(successor) = self.successors.get(name) {
                name.clone_from(successor);
            }
        }
    }
}

/// For each secret that the first of `recipes` has lost to another since, the last in that line.
fn successors(recipes: &[Recipe]) -> BTreeMap<String, String> {
    let target = recipes.first().into_iter();
    let names = target.flat_map(|it| it.secrets.keys().chain(it.rotations.keys()));
    let successor = |name: &String| {
        let next =
            |current, recipe: &Recipe| recipe.rotations.get(&current).cloned().unwrap_or(current);
        let last = recipes.iter().fold(name.clone(), next);
        (last != *name).then(|| (name.clone(), last))
    };
    names.filter_map(successor).collect()
}
