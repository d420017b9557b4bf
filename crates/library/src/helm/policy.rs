//! Network policies for a chart's pods.

use lodestate_model::{Context, Error, Result};

use crate::{Cluster, Kind, NetworkPolicy, PolicyArgs, Workload};

/// Declares the policy with this number. Without a selector there is one for each
/// workload, since no label is sure to be on all of a chart's pods and on no others.
pub(super) fn declare(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    namespace: &str,
    workloads: &[Workload],
    number: usize,
    args: &PolicyArgs,
) -> Result<()> {
    // The chart may well have a policy of its own that is named as the release.
    let suffix = format!("policy-{number}");
    if args.selector.is_some() {
        let name = Kind::NETWORK_POLICY.fit(&format!("{}-{suffix}", cx.name()));
        return NetworkPolicy::declare(cx, cluster, namespace, &name, args).map(drop);
    }
    if workloads.is_empty() {
        return Err(Error::new(
            "the chart has no workload of its own: give the policy a `selector`",
        ));
    }
    for workload in workloads {
        if workload.selector.is_empty() {
            return Err(Error::new(format!(
                "the pods of {} have no labels: give the policy a `selector`",
                workload.resource
            )));
        }
        let args = PolicyArgs {
            selector: Some(workload.selector.clone()),
            ..args.clone()
        };
        let name = Kind::NETWORK_POLICY.fit(&format!(
            "{}-{}-{suffix}",
            workload.name(),
            workload.kind.to_lowercase()
        ));
        NetworkPolicy::declare(cx, cluster, workload.namespace(), &name, &args)?;
    }
    Ok(())
}
