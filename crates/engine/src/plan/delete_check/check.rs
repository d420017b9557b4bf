//! The rules. First it is found out what would be lost, and then whether the user has
//! permitted that. Whatever cannot be found out counts as a loss.

use lodestate_model::{Key, Target, data};
use serde_json::Value;

use super::{
    contents::{Contents, Neighbours},
    databases,
    reason::Reason,
    routes,
    volumes::Volumes,
};
use crate::{
    error::Result,
    kinds::{self, Holds, Lifetime},
    object::has_keep_policy,
    options::Permit,
    plan::context::Context,
    state::{Holders, StoredValue},
};

/// Why an object would be deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is no longer wanted.
    Prune,
    /// It is to be created again.
    Replace,
    /// It is a hook, and its delete policy says so.
    Hook,
}

pub(crate) struct Candidate<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) target: &'a Target,
    pub(crate) key: &'a Key,
    pub(crate) live: &'a Value,
    pub(crate) holders: &'a Holders,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Verdict {
    /// It may go. If that loses data, the user has permitted it, and this says what is lost.
    Delete(Option<Reason>),
    Keep(Reason),
}

/// It lists each thing at most once, so make a new one when time has passed.
pub(crate) struct DeleteCheck<'a> {
    context: &'a Context,
    contents: Contents,
    pub(in crate::plan) volumes: Volumes,
}

impl<'a> DeleteCheck<'a> {
    /// A check in which nothing else goes.
    pub(crate) fn new(context: &'a Context) -> Self {
        Self::among(context, Neighbours::default())
    }

    /// A check that can tell what a Namespace or CRD still holds once its `neighbours`
    /// have gone or stayed.
    pub(crate) fn among(context: &'a Context, neighbours: Neighbours) -> Self {
        Self {
            context,
            contents: Contents::new(neighbours),
            volumes: Volumes::default(),
        }
    }

    pub(crate) async fn object(&self, candidate: &Candidate<'_>) -> Result<Verdict> {
        let verdict = self.weigh(self.reason(candidate).await?, candidate.holders);
        tracing::debug!(object = %candidate.key, purpose = ?candidate.purpose, ?verdict, "checked a deletion");
        Ok(verdict)
    }

    /// For a stored value that nothing wants. Data that was kept is of no use without the
    /// passwords and keys that it was made with, so the value stays if it
    /// `may_unlock_kept_data`.
    pub(crate) fn value(
        &self,
        value: &StoredValue,
        holders: &Holders,
        may_unlock_kept_data: bool,
    ) -> Verdict {
        let reason = if value.disposable {
            None
        } else if may_unlock_kept_data {
            Some(Reason::firm("what is kept may need it"))
        } else {
            Some(Reason::data("it cannot be made again", Vec::new()))
        };
        self.weigh(reason, holders)
    }

    async fn reason(&self, candidate: &Candidate<'_>) -> Result<Option<Reason>> {
        let Candidate {
            purpose,
            target,
            key,
            live,
            holders,
        } = *candidate;
        let kind = kinds::of(key);
        let cluster = || self.context.observed.cluster(target);
        // Deleting a hook that runs is how it is run again.
        if purpose == Purpose::Hook && kind.runs_as_hook() {
            return self.volumes.at_stake(&*cluster().await?, key, live).await;
        }
        // What is there to be run again is protected only as far as it holds data.
        let is_rerun = purpose == Purpose::Hook
            || (purpose == Purpose::Replace && kind.lifetime == Lifetime::Job);
        if holders.protect && !is_rerun {
            return Ok(Some(protected(purpose)));
        }
        if has_keep_policy(live) {
            return Ok(Some(Reason::firm("it has the resource policy `keep`")));
        }
        if let Some(what) = live["metadata"]["annotations"][data::ANNOTATION].as_str() {
            return Ok(Some(Reason::data(
                format!("it stands for {what}"),
                vec![key.clone()],
            )));
        }
        if purpose == Purpose::Prune && key.is("apps", "StatefulSet") {
            let cluster = cluster().await?;
            if let Some(reason) =
                Box::pin(databases::at_stake(self.context, &*cluster, live)).await?
            {
                return Ok(Some(reason));
            }
        }
        let certificates = kinds::routes::certificates(key, live);
        if purpose == Purpose::Prune && !certificates.is_empty() {
            let cluster = cluster().await?;
            let certified = routes::certified(self.context, &*cluster, key, &certificates);
            if let Some(reason) = Box::pin(certified).await? {
                return Ok(Some(reason));
            }
        }
        Ok(match kind.holds {
            Holds::Data if purpose == Purpose::Replace => {
                Some(Reason::data("its data would be lost", vec![key.clone()]))
            }
            Holds::Data => Some(Reason::data("it holds data", vec![key.clone()])),
            Holds::Nothing | Holds::TemplatedVolumes | Holds::OwnedVolumes => {
                Box::pin(self.volumes.at_stake(&*cluster().await?, key, live)).await?
            }
            Holds::Routes if purpose == Purpose::Prune => {
                Box::pin(routes::at_stake(
                    self.context,
                    &*cluster().await?,
                    key,
                    live,
                ))
                .await?
            }
            Holds::Routes => None,
            _ if purpose == Purpose::Hook => {
                Some(Reason::firm("what the release needs may be in it"))
            }
            Holds::NamespacedObjects | Holds::CustomResources => {
                Box::pin(
                    self.contents
                        .at_stake(&self.context.owner, &*cluster().await?, key, live),
                )
                .await
            }
        })
    }

    fn weigh(&self, reason: Option<Reason>, holders: &Holders) -> Verdict {
        match reason {
            None => Verdict::Delete(None),
            Some(reason) if reason.firm => Verdict::Keep(reason),
            Some(_) if holders.protect => Verdict::Keep(protected(Purpose::Prune)),
            Some(reason) if self.may_delete_data(holders) => Verdict::Delete(Some(reason)),
            Some(reason) => Verdict::Keep(reason),
        }
    }

    /// A narrowed permit must name every instance that had the thing, under its old name
    /// or its new.
    fn may_delete_data(&self, holders: &Holders) -> bool {
        let permit = &self.context.permits.delete_data;
        let instances = &self.context.desired.instances;
        let allows = |name: &String| {
            permit.allows(name)
                || instances
                    .successor(name)
                    .is_some_and(|it| permit.allows(&it.name))
        };
        *permit == Permit::Everybody
            || (!holders.instances.is_empty() && holders.instances.iter().all(allows))
    }
}

fn protected(purpose: Purpose) -> Reason {
    Reason::firm(match purpose {
        Purpose::Prune => {
            "it is protected; to delete it, first apply its instance without `protect`"
        }
        Purpose::Replace | Purpose::Hook => "it is protected",
    })
}
