//! Decides where a project's state lives.

use super::{
    Diagnostic, SYNTAX, StateSettings,
    expand::{Draft, Expander},
    read::Section,
    suggest,
};
use crate::yaml::Node;

/// The components whose clusters keep state by default.
const HOLDERS: [&str; 2] = ["k8s.existing-cluster.v1", "k8s.kubeadm-cluster.v1"];
pub(super) const CLUSTER: &str = "k8s.cluster.v1";
const DEFAULT_HISTORY: usize = 10;
const LONGEST_HISTORY: usize = 100;

/// The settings, with the index of a draft for their cluster. `None` if an error leaves
/// the place in doubt.
pub(super) fn settings(written: &Section, expander: &mut Expander<'_>) -> Option<StateSettings> {
    let before = expander.problems.count();
    let known = SYNTAX.fields(SYNTAX.state);
    for (name, entry) in written
        .iter()
        .filter(|(name, _)| !known.contains(&&***name))
    {
        let problem = suggest::unknown(
            format!("unknown field `{name}` in `state`"),
            name,
            known.iter().copied(),
        );
        expander.problems.report(problem.at(&entry.span));
    }
    let given = |name| {
        written
            .get(name)
            .map(|entry| &entry.value)
            .filter(|node| !node.is_null())
    };
    let namespace = match given("namespace") {
        Some(node) => expander.label(node, "a namespace"),
        None => Some(StateSettings::DEFAULT_NAMESPACE.to_owned()),
    };
    let cluster = match given("cluster") {
        Some(node) => {
            let name = expander.constant_text(node, "the state's cluster")?;
            named(&name, &expander.units)
                .map(Some)
                .map_err(|problem| problem.at(&node.span))
        }
        None => only_holder(&expander.units),
    };
    let cluster = cluster
        .map_err(|problem| expander.problems.report(problem))
        .ok()?;
    let is_sound =
        expander.problems.count() == before && written.values().all(|entry| !entry.value.flawed);
    let history = given("history").and_then(|node| history(node, expander));
    is_sound.then_some(StateSettings {
        cluster,
        namespace: namespace?,
        history: history.unwrap_or(DEFAULT_HISTORY),
    })
}

fn history(node: &Node, expander: &mut Expander<'_>) -> Option<usize> {
    let count = node.text().and_then(|text| text.parse().ok());
    let count = count.filter(|count| (1..=LONGEST_HISTORY).contains(count));
    if count.is_none() {
        let message =
            format!("`history` must be a number of revisions from 1 to {LONGEST_HISTORY}");
        expander
            .problems
            .report(Diagnostic::new(message).at(&node.span));
    }
    count
}

fn named(name: &str, units: &[Draft]) -> Result<usize, Diagnostic> {
    let is_cluster = |draft: &Draft| {
        draft.component.outputs().iter().any(|port| {
            port.entity
                .as_ref()
                .is_some_and(|entity| entity.is(CLUSTER))
        })
    };
    units
        .iter()
        .position(|draft| draft.name == name && is_cluster(draft))
        .ok_or_else(|| {
            let clusters = units
                .iter()
                .filter(|draft| is_cluster(draft))
                .map(|draft| draft.name.as_str());
            suggest::unknown(
                format!("there is no cluster `{name}` to keep the state in"),
                name,
                clusters,
            )
        })
}

fn only_holder(units: &[Draft]) -> Result<Option<usize>, Diagnostic> {
    let is_holder = |index: &usize| HOLDERS.contains(&units[*index].component.meta.id);
    match (0..units.len()).filter(is_holder).collect::<Vec<_>>()[..] {
        [first, second, ..] => {
            let problem = Diagnostic::new(
                "the project has several clusters, and does not say which keeps its state",
            );
            let help = format!(
                "add `state: {{cluster: {}}}`, or name another",
                units[first].name
            );
            Err(problem
                .at(&units[second].span)
                .also(&units[first].span, "another cluster")
                .help(help))
        }
        ref one_or_none => Ok(one_or_none.first().copied()),
    }
}
