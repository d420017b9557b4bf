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
    evaluate,
    hint::Hint,
    session::{
        history::Past,
        recipe::{Recipe, secret_digest, with_path},
    },
    state::history::Head,
};

#[derive(Clone)]
pub(super) struct Secrets {
    /// By the names that they have today.
    sources: BTreeMap<String, SecretSource>,
    /// For each generated secret that has been rotated by way of a new name, that name.
    pub(super) successors: BTreeMap<String, String>,
}

impl Secrets {
    /// `recipes` are those of the target and of the revisions since, oldest first.
    pub(super) fn of(past: &Past, recipes: &[Recipe]) -> Self {
        let successors = successors(recipes);
        let today = |name: &String| {
            let name = successors.get(name).unwrap_or(name);
            let recorded = recipes.iter().rev().find_map(|it| it.secrets.get(name))?;
            let recorded = with_path(recorded, |path| past.source.folder().join(path));
            // The checkout may have it encrypted for other keys, or from another variable.
            let is_available = |source| evaluate::fetch_secret(source, &Disk).map(|it| it.is_ok());
            let own = past.source.project.secrets.get(name);
            let own = own.filter(|own| {
                is_available(&recorded) == Some(false) && is_available(own) == Some(true)
            });
            Some((name.clone(), own.cloned().unwrap_or(recorded.clone())))
        };
        let names = recipes.iter().take(1).flat_map(|it| it.secrets.keys());
        Self {
            sources: names.filter_map(today).collect(),
            successors,
        }
    }

    /// Fails if this machine gives a secret a value that was in use once, and is no longer.
    pub(super) fn refuse_outdated(&self, past: &Past) -> Result<()> {
        let Some(key) = &past.state.values.digest_key else {
            return Ok(());
        };
        let heads = past.heads();
        // A rotation that has failed may not have taken effect.
        let last_good = heads.iter().rposition(|it| it.summary.is_good());
        let (earlier, current) = heads.split_at(last_good.unwrap_or(0));
        for (name, source) in &self.sources {
            let Some(Ok(value)) = evaluate::fetch_secret(source, &Disk) else {
                continue;
            };
            let digest = secret_digest(key, &value);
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
    pub(super) fn warnings(&self, past: &Past, target: &Head) -> Vec<String> {
        let key = past.state.values.digest_key.as_deref().unwrap_or_default();
        let changed = self.sources.iter().filter(|(name, source)| {
            let today = evaluate::fetch_secret(source, &Disk).and_then(Result::ok);
            let both = today.zip(target.secret_digests.get(*name));
            both.is_some_and(|(value, then)| secret_digest(key, &value) != *then)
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
