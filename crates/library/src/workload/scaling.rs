//! A workload's HorizontalPodAutoscaler and PodDisruptionBudget.

use lodestate_model::{Context, Error, Result, json::text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{WorkloadArgs, WorkloadKind};
use crate::{
    Kind, NameOrNumber, Selector, Slot, Usage,
    native::{items, lean},
};

const AUTOSCALER: Kind = Kind::new("autoscaling/v2", "HorizontalPodAutoscaler");
const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");
const DEFAULT_CPU: u32 = 80;

/// How many pods there are under load. It takes the cluster's metrics server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Autoscale {
    /// The fewest pods. Default: 1.
    #[schemars(range(min = 1))]
    pub min: Option<u32>,
    /// The most pods.
    #[schemars(range(min = 1))]
    pub max: u32,
    /// The use of CPU to aim for, in percent of what the pods request. Default: 80, unless there is `memory`.
    #[schemars(range(min = 1))]
    pub cpu: Option<u32>,
    /// The use of memory to aim for, in percent of what the pods request.
    #[schemars(range(min = 1))]
    pub memory: Option<u32>,
}

/// How many pods a drain of nodes may take at once. Give one of the two.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DisruptionBudget {
    /// How many may be down: a number, or a share such as `25%`.
    pub max_unavailable: Option<NameOrNumber>,
    /// How many must stay up, likewise.
    pub min_available: Option<NameOrNumber>,
}

/// Declares what `args` ask for. The workload's pods have this `selector` and this `template`.
pub(super) fn declare(
    cx: &mut Context<'_>,
    (slot, kind): (&Slot<'_>, WorkloadKind),
    (selector, template): (&Selector, &Value),
    args: &WorkloadArgs,
) -> Result<()> {
    let check = || match slot.usage() == Usage::Create && kind.is_exposable() {
        true => Ok(()),
        false => Err(Error::new(
            "this is only for a Deployment or StatefulSet that the project creates",
        )),
    };
    if let Some(autoscale) = &args.autoscale {
        let declared = check().and_then(|()| autoscale.declare(cx, slot, &template["spec"], args));
        declared.map_err(|error| error.at("autoscale"))?;
    }
    if let Some(budget) = &args.disruption_budget {
        let fewest = args
            .autoscale
            .as_ref()
            .map(|it| it.min.unwrap_or(1))
            .or(args.replicas);
        let declared = check().and_then(|()| budget.declare(cx, slot, selector, fewest));
        declared.map_err(|error| error.at("disruptionBudget"))?;
    }
    Ok(())
}

impl Autoscale {
    fn declare(
        &self,
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        pod: &Value,
        args: &WorkloadArgs,
    ) -> Result<()> {
        if args.replicas.is_some() {
            return Err(Error::new(
                "the autoscaler sets the replicas: remove `replicas`, and give it as `min`",
            ));
        }
        let min = self.min.unwrap_or(1);
        if min > self.max {
            return Err(Error::new(format!("`min` is {min}, which is more than `max`")).at("min"));
        }
        let cpu = self.cpu.or(self.memory.is_none().then_some(DEFAULT_CPU));
        let mut metrics = Vec::new();
        for (name, percent) in [("cpu", cpu), ("memory", self.memory)] {
            let Some(percent) = percent else { continue };
            require_request(pod, name)?;
            let target = json!({"type": "Utilization", "averageUtilization": percent});
            metrics.push(json!({"type": "Resource", "resource": {"name": name, "target": target}}));
        }
        let workload = slot.resource();
        let spec = json!({
            "scaleTargetRef": {"apiVersion": workload.api_version, "kind": workload.kind, "name": workload.name()},
            "minReplicas": min, "maxReplicas": self.max, "metrics": metrics,
        });
        slot.sibling(AUTOSCALER, "")
            .declare(cx, json!({"spec": spec}))
            .map(drop)
    }
}

/// Without one the autoscaler is accepted, and never acts.
fn require_request(pod: &Value, resource: &str) -> Result<()> {
    // A limit is also the request, unless there is one.
    let lacks = |it: &&Value| {
        ["requests", "limits"]
            .iter()
            .all(|sort| it["resources"][sort][resource].is_null())
    };
    let sidecars = items(&pod["initContainers"])
        .iter()
        .filter(|it| it["restartPolicy"] == "Always");
    let mut containers = items(&pod["containers"]).iter().chain(sidecars);
    containers.find(lacks).filter(|_| lacks(&pod)).map_or(Ok(()), |container| {
        Err(Error::new(format!(
            "the autoscaler goes by what the pods request: give the container `{}` a `resources.requests.{resource}`",
            text(&container["name"])
        )))
    })
}

impl DisruptionBudget {
    /// The workload has at least the `fewest` pods, if that is known.
    fn declare(
        &self,
        cx: &mut Context<'_>,
        slot: &Slot<'_>,
        selector: &Selector,
        fewest: Option<u32>,
    ) -> Result<()> {
        let allows_none = match (&self.max_unavailable, &self.min_available) {
            (Some(most), None) => share_of(most, fewest.unwrap_or(1).max(1))? == 0,
            (None, Some(least)) => share_of(least, fewest.unwrap_or(1))? >= fewest.unwrap_or(1),
            _ => return Err(Error::new("give either `maxUnavailable` or `minAvailable`")),
        };
        if allows_none {
            cx.warn(
                "its `disruptionBudget` lets no pod go, so a node that has one cannot be drained",
            );
        }
        // A migration's pod has the same labels, and one Job's pod would void the whole budget.
        let mut selector = selector.native();
        selector["matchExpressions"] = json!([{"key": "job-name", "operator": "DoesNotExist"}]);
        let spec = lean(json!({
            "maxUnavailable": self.max_unavailable, "minAvailable": self.min_available,
            "selector": selector, "unhealthyPodEvictionPolicy": "AlwaysAllow",
        }));
        slot.sibling(BUDGET, "")
            .declare(cx, json!({"spec": spec}))
            .map(drop)
    }
}

/// How many of `all` pods that is. Kubernetes rounds up.
fn share_of(amount: &NameOrNumber, all: u32) -> Result<u32> {
    match amount {
        NameOrNumber::Number(count) => Ok(u32::from(*count)),
        NameOrNumber::Name(share) => {
            let percent = share
                .strip_suffix('%')
                .and_then(|it| it.parse::<u32>().ok());
            let count = percent
                .filter(|it| *it <= 100)
                .map(|it| it.saturating_mul(all).div_ceil(100));
            count.ok_or_else(|| {
                Error::new(format!(
                    "`{share}` is neither a number nor a share such as `25%`"
                ))
            })
        }
    }
}
