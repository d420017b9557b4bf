//! The readiness of kinds that run no pods.

use lodestate_model::{
    ingress,
    json::{items, text},
};
use serde_json::Value;

use super::conditions::{
    Readiness::{self, Failed, Ready, Stuck, Waiting},
    affirmed, condition, explain,
};

pub(crate) fn service(live: &Value) -> Readiness {
    let addressless = live["spec"]["type"] == "LoadBalancer"
        && items(&live["spec"]["externalIPs"]).is_empty()
        && items(&live["status"]["loadBalancer"]["ingress"]).is_empty();
    if addressless {
        Waiting("no load balancer has given it an address".into())
    } else {
        Ready
    }
}

/// Many a controller publishes no address, so only an Ingress that asks for one waits for it.
pub(crate) fn ingress(live: &Value) -> Readiness {
    let is_awaited =
        live["metadata"]["annotations"][ingress::ANNOTATION] == ingress::AWAITS_ADDRESS;
    if is_awaited && items(&live["status"]["loadBalancer"]["ingress"]).is_empty() {
        return Waiting(format!(
            "no controller of the class `{}` has given it an address. If yours publishes none, give its \
             instance `endpoints`, or `waitForAddress: false`",
            text(&live["spec"]["ingressClassName"])
        ));
    }
    Ready
}

pub(crate) fn secret(live: &Value) -> Readiness {
    let unfilled =
        live["type"] == "kubernetes.io/service-account-token" && live["data"]["token"].is_null();
    if unfilled {
        Waiting("it has no token yet".into())
    } else {
        Ready
    }
}

pub(crate) fn pvc(live: &Value) -> Readiness {
    match text(&live["status"]["phase"]) {
        "Bound" => Ready,
        "Lost" => Failed("its volume is lost".into()),
        _ => Waiting("it is not bound to a volume".into()),
    }
}

pub(crate) fn crd(live: &Value) -> Readiness {
    match condition(&live["status"], "NamesAccepted", live) {
        Some(names) if names["status"] == "False" => Stuck(explain(names)),
        _ => affirmed(live, "Established"),
    }
}

pub(crate) fn certificate(live: &Value) -> Readiness {
    match (
        affirmed(live, "Ready"),
        condition(&live["status"], "Issuing", live),
    ) {
        // A request that failed, was denied or was invalid lends its own reason, which
        // can be anything.
        (Waiting(_), Some(issuing))
            if issuing["status"] == "False" && issuing["reason"] != "Issued" =>
        {
            Stuck(explain(issuing))
        }
        (verdict, _) => verdict,
    }
}

/// Nothing is known to be on its way to a Node that is not ready.
pub(crate) fn node(live: &Value) -> Readiness {
    match super::conditions::affirmed(live, "Ready") {
        Readiness::Waiting(why) => Readiness::Stuck(why),
        verdict => verdict,
    }
}
