//! Tracking unknown values through an instance. Only one that a placeholder can have
//! reached is searched.

use lodestate_model::{
    Evaluation, Object,
    json::{items, text},
    project::Call,
    unknown,
};
use serde_json::Value;

use super::{
    evaluated::Unknowns,
    prepare::Pending,
    view::{View, blurs_render},
};
use crate::targets::Access;

/// Whether a unit that has used placeholders was also given one's number or address as a
/// real value. With unknown inputs that can wait until those are known.
pub(super) fn may_have_look_alikes(evaluation: &Evaluation, call: &Call, view: &View<'_>) -> bool {
    let answers = view.answers.values().map(|answer| &**answer);
    evaluation.provisional
        && !view.unknowns.in_outputs
        && !view.unknowns.read_back
        && answers
            .chain([&call.args, &call.inputs])
            .any(unknown::within)
}

/// Where unknown values can be in what an instance has declared. `contrast` is what it
/// declares with other placeholders.
pub(super) fn find(
    access: Access,
    evaluation: &Evaluation,
    view: &View<'_>,
    outputs: &Value,
    contrast: &[Object],
) -> (Unknowns, Pending) {
    let upstream = view.unknowns;
    let has_placeholders = evaluation.provisional || upstream.in_outputs;
    let blurred = view
        .renders
        .iter()
        .filter(|(question, _)| has_placeholders && blurs_render(question));
    let is_text = |(question, _): &(Value, _)| question["installed"] != true;
    let opaque = upstream.opaque || blurred.clone().any(is_text);
    let pending = if opaque {
        Pending::All
    } else if has_placeholders {
        let manifests = blurred.flat_map(|(_, rendering)| items(&rendering.answer["manifests"]));
        let build = view.blurred_build.lock().clone().unwrap_or_default();
        let bodies = manifests
            .map(|manifest| &manifest["body"])
            .chain(items(&build["Ok"]["objects"]));
        let name = |body: &Value| {
            (
                text(&body["kind"]).into(),
                text(&body["metadata"]["name"]).into(),
            )
        };
        let is_known = |other: &&Object| {
            evaluation.objects.iter().any(|it| it.body == other.body)
                && !other.body.to_string().contains(unknown::TEXT)
        };
        let known = contrast.iter().filter(is_known);
        Pending::Marked {
            rendered: bodies.map(name).collect(),
            known: known.map(|object| name(&object.body)).collect(),
        }
    } else {
        Pending::None
    };
    let unknowns = Unknowns {
        own: evaluation.provisional,
        in_outputs: opaque || (has_placeholders && unknown::within(outputs)),
        opaque,
        provisional: evaluation.provisional || upstream.provisional,
        read_back: upstream.read_back
            || evaluation
                .provided
                .iter()
                .any(|target| access.of(target).disposable),
    };
    (unknowns, pending)
}

/// What is unknown in any of an instance's `dependencies`.
pub(super) fn upstream(dependencies: &[Unknowns]) -> Unknowns {
    let any = |flag: fn(&Unknowns) -> bool| dependencies.iter().any(flag);
    Unknowns {
        own: false,
        in_outputs: any(|it| it.in_outputs),
        opaque: any(|it| it.opaque),
        provisional: any(|it| it.provisional),
        read_back: any(|it| it.read_back),
    }
}
