//! Connections to an instance's ports, through the API server.

use lodestate_model::json::{entries, items, text};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{
    applied::AppliedProject,
    exec::{self, PodHandle},
    streams,
};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds,
};

/// The way to the ports of one instance. Each connection goes to a pod that runs at that moment.
pub struct Forwarder {
    applied: AppliedProject,
    instance: String,
    /// The TCP ports of its Services, each with its Service's selector.
    served: Vec<(Value, Value)>,
    /// Keeps the watch on its pods open.
    _pods: Vec<PodHandle>,
}

impl Forwarder {
    pub(crate) async fn new(applied: AppliedProject, instance: &str) -> Result<Self> {
        let pods = exec::running_pods(&applied, instance).await?;
        let mut served = Vec::new();
        for (.., service) in applied
            .live_objects(instance, |key| key.is("", "Service"))
            .await?
        {
            let ports = items(&service["spec"]["ports"])
                .iter()
                .filter(|it| it["protocol"] == "TCP");
            served.extend(ports.map(|it| (it.clone(), service["spec"]["selector"].clone())));
        }
        let instance = instance.to_owned();
        Ok(Self {
            applied,
            instance,
            served,
            _pods: pods,
        })
    }

    /// The TCP ports of its Services, each once.
    pub fn ports(&self) -> Vec<u16> {
        let numbers = self
            .served
            .iter()
            .filter_map(|(port, _)| number(&port["port"]));
        Vec::from_iter(indexmap::IndexSet::<_>::from_iter(numbers))
    }

    /// Joins `client` to `port` until either side closes. That is a port of its Service, or else of its pods.
    pub async fn join(
        &self,
        mut client: impl AsyncRead + AsyncWrite + Unpin,
        port: u16,
    ) -> Result<()> {
        let pods = exec::running_pods(&self.applied, &self.instance).await?;
        let (pod, target) = self.choose(&pods, port)?;
        let subject = format!("cannot reach port {target} of {}", pod.pod.name);
        let tunnel = pod.streams().portforward(&pod.pod.name, &[target]).await;
        let mut tunnel = tunnel.map_err(|error| streams::refusal(error).about(&subject))?;
        let (Some(mut stream), Some(complaint)) =
            (tunnel.take_stream(target), tunnel.take_error(target))
        else {
            return Err(Error::new(subject));
        };
        let ended = tokio::select! {
            biased;
            Some(complaint) = complaint => Err(Error::new(complaint).about(&subject)),
            // That a peer resets its connection is its own business.
            _ = tokio::io::copy_bidirectional(&mut client, &mut stream) => Ok(()),
        };
        tunnel.abort();
        ended
    }

    fn choose<'a>(&self, pods: &'a [PodHandle], port: u16) -> Result<(&'a PodHandle, u16)> {
        let served = self.served.iter().find(|(it, _)| it["port"] == port);
        let declares = |pod: &PodHandle, field: &str, wanted: &Value| {
            let containers = kinds::pods::containers(&pod.manifest["spec"]);
            let mut ports = containers.flat_map(|it| items(&it["ports"]));
            number(&ports.find(|it| it[field] == *wanted)?["containerPort"])
        };
        let found = match served {
            Some((served, selector)) => pods.iter().find_map(|pod| {
                let labels = &pod.manifest["metadata"]["labels"];
                let target = &served["targetPort"];
                let target =
                    number(target).or_else(|| declares(pod, "name", &text(target).into()))?;
                entries(selector)
                    .all(|(name, it)| labels[name] == *it)
                    .then_some((pod, target))
            }),
            None => {
                let listening = pods
                    .iter()
                    .find(|it| declares(it, "containerPort", &port.into()).is_some());
                listening.or(pods.first()).map(|pod| (pod, port))
            }
        };
        found.ok_or_else(|| {
            Error::of(
                Code::NotFound,
                format!(
                    "no running pod of `{}` is behind port {port}",
                    self.instance
                ),
            )
        })
    }
}

fn number(port: &Value) -> Option<u16> {
    port.as_u64()?.try_into().ok()
}
