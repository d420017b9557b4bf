//! Deciding about an object of an outside provider, such as a DNS record.

use std::sync::Arc;

use lodestate_model::{names, unknown};
use serde_json::json;

use super::resolved::Phase;
use crate::{
    error::Result,
    evaluate::Wanted,
    hint::Hint,
    plan::{
        context::{Context, Other, Recorded},
        decision::{Basis, Decision, ObservedFacts, Writes},
        diff,
        marks::Marks,
    },
    provider::Stored,
    report::Action,
};

pub(super) async fn decide(
    context: &Context,
    wanted: &Arc<Wanted>,
    recorded: &Recorded,
    phase: Phase,
) -> Result<Decision> {
    let target = wanted.target();
    let key = wanted.key();
    if !context.observed.capabilities(target).reachable {
        return Ok(only_planned(wanted, recorded));
    }
    if phase != Phase::Apply
        && wanted.pending
        && unknown::within(&json!([target.credentials, key.name]))
    {
        return Ok(Decision::unchecked(wanted));
    }
    let spec = &wanted.body()["spec"];
    let marks = Marks::of(context, recorded.entry.as_ref());
    let alone = Stored::new(spec.clone(), vec![marks.current.clone()]);
    let mut facts = ObservedFacts::external(wanted);
    facts.uid = Some(marks.current.clone());
    let Some(found) = context.observed.external(target, key).await? else {
        let writes = Writes::Provider {
            before: None,
            after: alone.into(),
        };
        let creation = Decision::new(wanted, Action::Create, writes, diff::created(wanted.body()));
        return Ok(Decision { facts, ..creation });
    };
    let (own, others): (Vec<_>, Vec<_>) = found
        .owners
        .iter()
        .cloned()
        .partition(|it| marks.include(it));
    let ours = !own.is_empty();
    let fields = diff::between(&json!({"spec": found.spec}), &json!({"spec": spec}));
    let is_same = fields.is_empty();
    let basis = Basis {
        uid: None,
        digest: names::digest(&json!([found.spec, found.owners])),
        ours,
    };
    // The mark of format 1 stays until the record is written for another reason.
    let has_bare_mark = own == [context.owner.name().clone()];
    if is_same && (own == alone.owners || has_bare_mark) {
        facts.uid.take_if(|_| has_bare_mark);
        return Ok(Decision::unchanged(wanted, facts));
    }
    let write = |action, after: Stored| {
        let writes = Writes::Provider {
            before: Some(found.into()),
            after: after.into(),
        };
        Decision {
            basis: Some(basis),
            facts,
            ..Decision::new(wanted, action, writes, fields)
        }
    };
    if ours && others.is_empty() {
        let mut update = write(Action::Update, alone);
        update
            .notes
            .extend(is_same.then(|| "it is marked for this state".to_owned()));
        return Ok(update);
    }
    if is_same && !others.is_empty() {
        let joined = Stored::new(alone.spec, [others.clone(), alone.owners].concat());
        return Ok(
            write(Action::Update, joined).noting(format!("shared with {}", others.join(" and ")))
        );
    }
    let other = Other {
        words: match &others[..] {
            [] => "was not made by Lodestate".to_owned(),
            others => format!("belongs to {}", others.join(" and ")),
        },
        is_project: !others.is_empty(),
    };
    let hint = Hint::Adopt(wanted.instance.clone());
    let refusal = context.refuse_adoption(&wanted.instance, key, &other, hint);
    Ok(Decision {
        refusal,
        ..write(Action::Adopt, alone).noting(format!("it {}", other.words))
    })
}

/// With no provider to ask, the inventory alone says what was planned before.
fn only_planned(wanted: &Arc<Wanted>, recorded: &Recorded) -> Decision {
    let facts = ObservedFacts::external(wanted);
    let action = match &recorded.entry {
        Some(entry) if wanted.is_done_in(entry) => return Decision::unchanged(wanted, facts),
        Some(entry) if entry.done_digest.is_some() => Action::Update,
        _ => Action::Create,
    };
    let decision = Decision::new(wanted, action, Writes::None, diff::created(wanted.body()));
    Decision {
        facts,
        ..decision.noting("only planned: the sandbox writes to no outside provider")
    }
}
