//! Network policies for a chart's pods.

use lodestate_model::{Context, Error, Result, Role, pods};
use serde::Deserialize;
use serde_json::Value;

use crate::{ChartRelease, Cluster, Kind, NetworkPolicy, PolicyArgs, Selector, Slot};

/// Declares the policy with this number. Without a selector there is one for each object
/// that runs pods, since no label is sure to be on all of a chart's pods and on no others.
pub(super) fn declare(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    release: &ChartRelease,
    number: usize,
    args: &PolicyArgs,
) -> Result<()> {
    // The chart may well have a policy of its own that is named as the release.
    let suffix = format!("policy-{number}");
    if args.selector.is_some() {
        let name = Kind::NETWORK_POLICY.fit(&format!("{}-{suffix}", cx.name()));
        return declare_one(cx, cluster, &release.namespace, &name, args);
    }
    let bodies = release.manifests.iter().map(|manifest| &manifest.body);
    let running = Vec::from_iter(bodies.filter_map(|body| Some((body, pods::template(body)?))));
    if running.is_empty() {
        return Err(Error::new(
            "the chart has no workload of its own: give the policy a `selector`",
        ));
    }
    for (body, template) in running {
        let slot = Slot::wrap(cluster, body, Some(&release.namespace));
        let workload = slot.resource();
        let selector = selector_of(body, template).ok_or_else(|| {
            Error::new(format!("the pods of {workload} have no labels: add one with `patches`, or give the policy a `selector`"))
        })?;
        let args = PolicyArgs {
            selector: Some(selector),
            ..args.clone()
        };
        let name = format!(
            "{}-{}-{suffix}",
            workload.name(),
            workload.kind.to_lowercase()
        );
        declare_one(
            cx,
            cluster,
            workload.namespace(),
            &Kind::NETWORK_POLICY.fit(&name),
            &args,
        )?;
    }
    Ok(())
}

fn selector_of(body: &Value, template: &Value) -> Option<Selector> {
    let given = [&body["spec"]["selector"], &template["metadata"]["labels"]].into_iter();
    let mut given = given.filter_map(|it| Selector::deserialize(it).ok());
    let job = body["metadata"]["name"]
        .as_str()
        .filter(|_| body["kind"] == "Job");
    given
        .find(|it| !it.is_empty())
        .or(job.map(|name| Selector::labels([("batch.kubernetes.io/job-name", name)])))
}

fn declare_one(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    namespace: &str,
    name: &str,
    args: &PolicyArgs,
) -> Result<()> {
    NetworkPolicy::declare(cx, cluster, namespace, name, args)?;
    if let Some(policy) = cx.objects().last_mut() {
        policy.role = Some(Role::Policy);
    }
    Ok(())
}
