//! Fields of an owned object that are left to others, so that there is no fight over them.

use lodestate_model::Key;
use serde_json::Value;

use super::{adoption, resolved::Resolved};
use crate::{
    error::Result,
    kinds::{self, scaling},
    kube::{Selection, fields},
    owner,
    state::EntryId,
};

/// Gives such fields their live values in `body`. Returns whether there were any.
pub(super) async fn give_way(
    resolved: &Resolved<'_>,
    live: &Value,
    body: &mut Value,
) -> Result<bool> {
    let before = body.clone();
    let kind = kinds::of(resolved.wanted.key());
    for pointer in &resolved.wanted.ignored {
        match pointer.strip_prefix("/stringData") {
            // By now a Secret's text is in `data`.
            Some(rest) if kind.is_secret => kinds::keep_live(live, body, &format!("/data{rest}")),
            _ if matches!(pointer.as_str(), "" | "/metadata") => {}
            _ => kinds::keep_live(live, body, pointer),
        }
    }
    (kind.keep_controlled)(live, body);
    if let Some((field, default)) = (kind.sticky_default)(body) {
        let path = vec!["f:spec".to_owned(), format!("f:{field}")];
        let was_ours = resolved.has_set(&path)
            || fields::owned(live, |it| it == fields::MANAGER).contains(&path);
        if was_ours && fields::get(body, &path).is_none() {
            fields::set(body, &path, default.into());
        }
    }
    if let Some(pointer) = kind.size {
        // Format 1 has no size. Then the live one is what was asked for, if it is ours alone.
        let path = Vec::from_iter(pointer.split('/').skip(1).map(|step| format!("f:{step}")));
        let is_ours_alone =
            !fields::owned(live, |manager| manager != fields::MANAGER).contains(&path);
        let entry = resolved.recorded.entry.as_ref();
        let recorded = entry.and_then(|entry| entry.size.as_ref());
        let asked_before = recorded.or(live.pointer(pointer).filter(|_| is_ours_alone));
        kinds::keep_growth(pointer, asked_before, live, body);
    }
    for path in fields::leaves(&fields::owned(live, owner::is_patcher)) {
        if let (Some(patched), Some(_)) = (fields::get(live, path), fields::get(body, path)) {
            fields::set(body, path, patched.clone());
        }
    }
    let replicas = ["f:spec".to_owned(), "f:replicas".to_owned()];
    let wanted = fields::get(body, &replicas);
    if let Some(current) = fields::get(live, &replicas).filter(|current| wanted != Some(current)) {
        // Merely to stop setting a count that we alone own would send it back to one.
        let of_others = fields::owned(live, |manager| !adoption::inherited(live)(manager));
        let can_let_go = wanted.is_none() && of_others.contains(&replicas[..]);
        if !can_let_go && is_autoscaled(resolved, live).await? {
            fields::set(body, &replicas, current.clone());
        }
    }
    resolved.context.owner.stamp(body);
    Ok(*body != before)
}

async fn is_autoscaled(resolved: &Resolved<'_>, live: &Value) -> Result<bool> {
    let Resolved {
        context,
        wanted,
        cluster,
        ..
    } = resolved;
    let key = wanted.key();
    let stopped = [live, wanted.body()]
        .iter()
        .any(|side| side["spec"]["replicas"] == 0);
    let scales = |autoscaler: &Value| scaling::scales(autoscaler, key, stopped);
    let is_beside = |other: &Key| other.target == key.target && other.namespace == key.namespace;
    let mut planned = context
        .desired
        .objects
        .values()
        .map(|declared| &declared.wanted);
    if planned
        .any(|it| is_beside(it.key()) && kinds::of(it.key()).is_autoscaler && scales(it.body()))
    {
        return Ok(true);
    }
    let discovery = cluster.discovery();
    let listed = match discovery
        .versions("autoscaling", "HorizontalPodAutoscaler")
        .next()
    {
        Some(resource) => {
            cluster
                .list(resource, &Selection::within(&key.namespace))
                .await
        }
        None => Ok(Vec::new()),
    };
    let was_scaled = |unlisted: bool| {
        let mut scalers = fields::entries(live).filter(|entry| entry["subresource"] == "scale");
        scalers.any(|entry| scaling::is_autoscaler(fields::manager(entry), unlisted))
    };
    // Of the project's own autoscalers only the planned ones count: the others are about
    // to be pruned.
    let is_foreign = |autoscaler: &&Value| {
        !context
            .state
            .inventory
            .entries
            .contains_key(&EntryId::owned(&Key::of(&key.target, autoscaler)))
    };
    match listed {
        Ok(autoscalers) => {
            Ok(autoscalers.iter().filter(is_foreign).any(scales) || was_scaled(false))
        }
        Err(error) if error.is_forbidden() => Ok(was_scaled(!stopped)),
        Err(error) => Err(error.into()),
    }
}
