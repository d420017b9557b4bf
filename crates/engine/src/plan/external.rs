//! Deciding about an object of an outside provider, such as a DNS record.

use std::sync::Arc;

use lodestate_model::later;
use serde_json::json;

use super::{
    diff,
    step::{How, Known, Outlook, Step},
};
use crate::{Action, Result, Stored, evaluate::Wanted};

impl Known {
    /// For a provider's object that is as wanted.
    pub(crate) fn external(wanted: &Wanted) -> Self {
        Self { done: Some(wanted.digest.clone()), ready: true, ..Self::default() }
    }
}

pub(super) async fn decide(outlook: Outlook<'_>, wanted: &Arc<Wanted>) -> Result<Step> {
    let (run, target, key) = (outlook.run, &wanted.object.target, wanted.key());
    if run.options.sandbox {
        let done = run.entry(&wanted.slot).and_then(|entry| entry.done);
        if done.as_ref() == Some(&wanted.digest) {
            return Ok(Step::settled(wanted, Known::external(wanted)));
        }
        let action = if done.is_some() { Action::Update } else { Action::Create };
        let step = Step::new(wanted, action, How::Nothing, diff::created(wanted.body()))
            .noting("only planned: the sandbox writes to no outside provider");
        return Ok(Step { known: Known::external(wanted), ..step });
    }
    if !outlook.applying && later::within(&json!([target.credentials, key.name])) {
        return Ok(Step::unchecked(wanted));
    }
    let (spec, us) = (&wanted.body()["spec"], run.owner.name());
    let alone = Stored { spec: spec.clone(), owners: vec![us.clone()] };
    let Some(found) = run.provider(&target.provider)?.read(target, key).await? else {
        return Ok(Step::new(
            wanted,
            Action::Create,
            How::External { before: None, after: alone },
            diff::created(wanted.body()),
        ));
    };
    let others: Vec<_> = found.owners.iter().filter(|owner| *owner != us).cloned().collect();
    let (is_ours, fields) = (
        others.len() < found.owners.len(),
        diff::between(&json!({"spec": found.spec}), &json!({"spec": spec})),
    );
    let step = |action, after| {
        Step::new(wanted, action, How::External { before: Some(found.clone()), after }, fields.clone())
    };
    Ok(match (is_ours, others.is_empty(), fields.is_empty()) {
        (true, _, true) => Step::settled(wanted, Known::external(wanted)),
        (true, true, false) => step(Action::Update, alone),
        (false, false, true) => {
            let joined = Stored { owners: [others.clone(), alone.owners].concat(), ..alone };
            step(Action::Update, joined).noting(format!("shared with {}", others.join(" and ")))
        }
        _ => {
            let name = run.name(wanted.instance);
            let other = if others.is_empty() {
                "was not made by Lodestate".to_owned()
            } else {
                format!("belongs to {}", others.join(" and "))
            };
            let refusal = (!run.options.adopt.covers(name))
                .then(|| format!("{key} exists and {other}. Pass --adopt={name} to take it over"));
            Step { refusal, ..step(Action::Adopt, alone).noting(format!("it {other}")) }
        }
    })
}
