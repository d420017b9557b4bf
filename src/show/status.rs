//! A project's health as a table, and its changes as a log.

use std::collections::HashMap;

use anstyle::Style;
use jiff::{Timestamp, tz::TimeZone};
use lodestate_engine::{
    BackupStatus, Health, InstanceStatus, NodeStatus, ObjectStatus, Pod, Replicas, Status,
};

use crate::text::{self, Text, ago, count};

const HEALTH: usize = "progressing".len();

fn look(health: Health) -> (Style, &'static str, &'static str) {
    match health {
        Health::Healthy => (text::GREEN, "✓", "healthy"),
        Health::Stopped => (text::DIM, "■", "stopped"),
        Health::Progressing => (text::YELLOW, "…", "progressing"),
        Health::Degraded => (text::BAD, "✗", "degraded"),
        Health::Missing => (text::BAD, "✗", "missing"),
        _ => (text::YELLOW, "?", "unknown"),
    }
}

/// Lists the objects that need attention, or all of them if `detailed`.
pub(crate) fn table(status: &Status, detailed: bool) -> Text {
    let mut text = Text::default();
    let (style, _, word) = look(status.health);
    text.add(text::BOLD, &status.project)
        .add(text::PLAIN, ": ")
        .add(style, word);
    match (&status.applied_by, status.applied_at) {
        (Some(by), Some(at)) => text.line(
            text::DIM,
            format!("  ({} by {by}, {})", last_run(status), ago(at)),
        ),
        _ => text.line(text::DIM, "  (not applied yet)"),
    };
    text.end();
    let width = text::widest(status.instances.iter().map(|instance| &instance.name));
    for instance in &status.instances {
        let (style, sign, word) = look(instance.health);
        let facts = [
            instance.replicas.map(ready),
            instance
                .reason
                .clone()
                .filter(|_| instance.objects.is_empty()),
        ];
        let facts: Vec<_> = facts
            .into_iter()
            .flatten()
            .chain(instance.images.iter().cloned())
            .chain(instance.urls.iter().cloned())
            .chain(instance.backup.map(last_backup))
            .collect();
        text.add(style, sign)
            .add(text::BOLD, format!(" {:width$}  ", instance.name));
        if facts.is_empty() {
            text.line(style, word);
        } else {
            text.add(style, format!("{word:HEALTH$}  "))
                .line(text::PLAIN, facts.join("  "));
        }
        for object in instance
            .objects
            .iter()
            .filter(|object| detailed || object.health > Health::Stopped)
        {
            let (style, sign, _) = look(object.health);
            text.indent(4)
                .add(style, sign)
                .add(text::PLAIN, format!(" {}", object.object));
            text.hanging(
                8,
                text::PLAIN,
                &object
                    .reason
                    .as_ref()
                    .map(|it| format!(": {it}"))
                    .unwrap_or_default(),
            );
            for pod in object.pods.iter().filter(|_| detailed) {
                text.indent(6)
                    .add(text::PLAIN, format!("Pod {}  ", pod.name))
                    .line(text::DIM, condition(pod));
            }
        }
    }
    if !status.nodes.is_empty() {
        text.end().append(nodes(&status.nodes));
    }
    if !status.kept.is_empty() {
        text.end().line(text::BOLD, "Kept");
    }
    for kept in &status.kept {
        text.indent(2).add(text::PLAIN, &kept.object);
        text.line(
            text::DIM,
            format!("  (of {}: {})", kept.instance, kept.reason),
        );
    }
    if !status.warnings.is_empty() {
        text.end();
    }
    for warning in &status.warnings {
        text.append(Text::labelled(text::CAREFUL, "warning", warning));
    }
    text
}

fn last_run(status: &Status) -> &'static str {
    match status.is_destroyed {
        true => "destroyed",
        false => "applied",
    }
}

fn nodes(all: &[NodeStatus]) -> Text {
    let row = |node: &NodeStatus| {
        let (style, _, word) = look(node.health);
        let cordon = if node.is_cordoned { ", cordoned" } else { "" };
        let plain = |words: &str| (text::PLAIN, words.to_owned());
        [
            (text::BOLD, node.name.clone()),
            (style, format!("{word}{cordon}")),
            plain(if node.is_master { "master" } else { "worker" }),
            plain(&node.version),
            plain(&node.address),
            plain(&node.server),
        ]
    };
    let headings = ["NODE", "HEALTH", "ROLE", "VERSION", "ADDRESS", "SERVER"];
    super::table::table(headings, &Vec::from_iter(all.iter().map(row)))
}

/// A line for each pod, instance and warning that differs.
pub(crate) fn changes(before: &Status, after: &Status) -> Text {
    let mut text = Text::default();
    let time = Timestamp::now()
        .to_zoned(TimeZone::system())
        .strftime("%H:%M:%S ")
        .to_string();
    let mut line = |name: &str, style: Style, head: &str, rest: &str| {
        text.add(text::DIM, &time)
            .add(text::BOLD, name)
            .add(text::PLAIN, ": ")
            .add(style, head);
        text.hanging(time.len() + 4, text::PLAIN, rest);
    };
    if let Some(by) = after
        .applied_by
        .as_ref()
        .filter(|_| before.applied_at != after.applied_at)
    {
        line(
            &after.project,
            text::PLAIN,
            &format!("{} by ", last_run(after)),
            by,
        );
    }
    let mut earlier: HashMap<_, _> = before
        .instances
        .iter()
        .map(|instance| (&instance.name, instance))
        .collect();
    for instance in &after.instances {
        let old = earlier.remove(&instance.name);
        let old_pods = old.map(pods).unwrap_or_default();
        let new_pods = pods(instance);
        for pod in new_pods.iter().filter(|pod| {
            !old_pods
                .iter()
                .any(|old| old.name == pod.name && condition(old) == condition(pod))
        }) {
            line(
                &instance.name,
                text::PLAIN,
                &format!("pod {} ", pod.name),
                &condition(pod),
            );
        }
        for pod in old_pods
            .iter()
            .filter(|old| !new_pods.iter().any(|pod| pod.name == old.name))
        {
            line(
                &instance.name,
                text::PLAIN,
                &format!("pod {} ", pod.name),
                "is gone",
            );
        }
        if old.is_none_or(|old| {
            (old.health, old.replicas, &old.reason)
                != (instance.health, instance.replicas, &instance.reason)
        }) {
            let (style, _, word) = look(instance.health);
            let replicas = instance
                .replicas
                .map(|replicas| format!(", {}", ready(replicas)))
                .unwrap_or_default();
            let reason = instance
                .objects
                .first()
                .and_then(whole_reason)
                .or(instance.reason.clone());
            line(
                &instance.name,
                style,
                word,
                &(replicas + &reason.map(|it| format!(": {it}")).unwrap_or_default()),
            );
        }
    }
    for instance in before
        .instances
        .iter()
        .filter(|instance| earlier.contains_key(&instance.name))
    {
        line(&instance.name, text::PLAIN, "removed", "");
    }
    for warning in after
        .warnings
        .iter()
        .filter(|warning| !before.warnings.contains(warning))
    {
        line(&after.project, text::CAREFUL, "warning: ", warning);
    }
    text
}

fn whole_reason(object: &ObjectStatus) -> Option<String> {
    object
        .reason
        .as_ref()
        .filter(|_| object.health != Health::Healthy)
        .map(|it| format!("{}: {it}", object.object))
}

fn pods(instance: &InstanceStatus) -> Vec<&Pod> {
    instance
        .objects
        .iter()
        .flat_map(|object| &object.pods)
        .collect()
}

fn condition(pod: &Pod) -> String {
    let unready = if pod.state == "Running" && !pod.ready {
        ", not ready"
    } else {
        ""
    };
    let restarts = Some(pod.restarts)
        .filter(|it| *it > 0)
        .map(|it| format!(", {}", count(it as usize, "restart")));
    format!("{}{unready}{}", pod.state, restarts.unwrap_or_default())
}

fn ready(replicas: Replicas) -> String {
    format!("{}/{} ready", replicas.ready, replicas.wanted)
}

fn last_backup(backup: BackupStatus) -> String {
    backup
        .last_success
        .map_or("no backup since it was created".to_owned(), |it| {
            format!("last backup {}", ago(it))
        })
}
