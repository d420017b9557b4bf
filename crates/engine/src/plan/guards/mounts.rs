//! A volume that is for one node can still be mounted by two pods there. Two servers on one data
//! folder both look healthy, and lose each other's writes.

use lodestate_model::{Key, Mode, json::items};
use serde_json::Value;

use super::{live::read, volumes::leaving};
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kinds::{self, ReadyBy, pods},
    owner,
    plan::{context::Context, decision::Decision, operations::Plan},
    report::Action,
    state::EntryId,
};

/// Has each workload go first whose claim another one takes over. Refuses `plan` if it does not go.
pub(in crate::plan) async fn hand_over_claims(context: &Context, plan: &mut Plan) -> Result<()> {
    let written = plan
        .objects
        .values()
        .filter(|it| runs_pods(it.wanted.key()));
    let mounts = written.flat_map(|it| {
        newly_mounted(it)
            .into_iter()
            .map(|claim| (it.wanted.clone(), claim))
    });
    let mounts = Vec::from_iter(mounts);
    if mounts.is_empty() {
        return Ok(());
    }
    for old in leaving(context).await? {
        if !runs_pods(old.key) || old.live["spec"]["replicas"] == 0 {
            continue;
        }
        let had = pods::pvcs(old.key, &old.live);
        for (new, claim) in mounts.iter().filter(|(_, claim)| had.contains(claim)) {
            if read(context, claim, "v1")
                .await?
                .is_some_and(|it| is_shareable(&it))
            {
                continue;
            }
            match plan.removals.get_mut(&EntryId::owned(old.key)) {
                Some(removal) if removal.action == Some(Action::Delete) => {
                    removal.frees_claim = true;
                    removal.note = Some(format!(
                        "it stops first, since {} takes over {claim}",
                        new.key()
                    ));
                }
                _ if context.permits.replace.allows(&new.instance) => {}
                _ => {
                    let message = format!(
                        "{} would mount {claim} while {} runs on it, which this run does not remove. Apply the \
                         whole project, or delete that workload first",
                        new.key(),
                        old.key
                    );
                    let hint = Hint::Accept {
                        instance: new.instance.clone(),
                        what: "that both run on it",
                    };
                    plan.refusals
                        .push(Error::of(Code::HoldsData, message).hint(hint));
                }
            }
        }
    }
    Ok(())
}

/// A refusal for each claim of another project that the pods of a preview could write to.
pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut refusals = Vec::new();
    for decision in plan.objects.values().filter(|_| context.is_preview) {
        let (key, body) = (decision.wanted.key(), decision.wanted.body());
        let volumes = items(&pods::spec(key, body)["volumes"]).iter();
        let sources = volumes.map(|it| &it["persistentVolumeClaim"]);
        let read_only = Vec::from_iter(sources.filter(|it| it["readOnly"] == true));
        for claim in newly_mounted(decision) {
            let live = read(context, &claim, "v1").await?.unwrap_or_default();
            let is_foreign = context.owner.other_project(&live).is_some();
            if is_foreign
                && read_only
                    .iter()
                    .all(|it| it["claimName"] != claim.name.as_str())
            {
                let message = format!(
                    "{key} would mount {claim}, which {}",
                    owner::describe_other(&live)
                );
                let advice = "A preview never writes to another's volume: give it one of its own, or set `readOnly` on the pod's `volume`";
                refusals.push(Error::of(Code::NotOwned, message).advise(advice));
            }
        }
    }
    Ok(refusals)
}

fn runs_pods(key: &Key) -> bool {
    kinds::of(key).ready_by == ReadyBy::Rollout
}

/// The claims that the write of `decision` gives to pods that do not have them yet.
fn newly_mounted(decision: &Decision) -> Vec<Key> {
    let wanted = &decision.wanted;
    if decision.action.is_none() || wanted.object.mode != Mode::Own {
        return Vec::new();
    }
    let had = decision.live().map(|live| pods::pvcs(wanted.key(), live));
    let mut claims = pods::pvcs(wanted.key(), wanted.body());
    claims.retain(|claim| !had.iter().flatten().any(|it| it == claim));
    claims
}

fn is_shareable(claim: &Value) -> bool {
    let mut modes = items(&claim["spec"]["accessModes"]).iter();
    modes.any(|it| it == "ReadWriteMany" || it == "ReadOnlyMany")
}
