//! An access point that one project offers to others. It has no issuer and no DNS provider there,
//! so a route can use only the certificates and records that its own project has made.

use std::collections::BTreeSet;

use lodestate_model::{Context, Error, Result, offers};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{AccessPoint, Route, grant::grant};
use crate::{Certificate, DnsName, dns::RECORDED, merge};

/// What an access point has in the projects that it is offered to.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Offered {
    /// The project that owns it.
    project: String,
    /// The names that that one keeps DNS records for; none if the access point keeps no records.
    #[serde(skip_serializing_if = "Option::is_none")]
    records: Option<Vec<DnsName>>,
    /// Whether it is made of placeholders, as under `lodestate render`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_mock: bool,
}

impl AccessPoint {
    /// Takes the credentials out of one that is `tagged` for an output, and lets its Gateway use its certificates.
    pub(crate) fn offer(cx: &mut Context<'_>, tagged: &mut Value) -> Result<()> {
        let point = Self::deserialize(offers::untagged(tagged.clone()))?;
        if point.offered.is_some() {
            return Ok(());
        }
        let gateway = &point.gateway;
        let cluster = &gateway.k8s_cluster;
        let home = gateway.resource.namespace();
        for (index, certificate) in point.certificates.iter().enumerate() {
            if gateway.is_ingress() {
                break;
            }
            let secret = certificate.secret_in(cx, cluster, home)?;
            let to = ("Secret", secret.namespace(), secret.name());
            grant(cx, cluster, ("Gateway", home), to)?;
            let mut here = json!({"secret": secret, "k8sCluster": {"id": cluster.id}});
            merge(&mut here, json!(secret));
            if certificate.k8s_cluster.id != cluster.id {
                merge(&mut tagged["certificates"][index], here);
            }
        }
        let offered = Offered {
            project: cx.project().to_owned(),
            records: (!point.dns_providers.is_empty()).then(|| point.recorded_names(cx)),
            is_mock: false,
        };
        tagged["tlsIssuers"] = json!([]);
        tagged["dnsProviders"] = json!([]);
        tagged["offered"] = json!(offered);
        Ok(())
    }

    pub(super) fn is_mock(&self) -> bool {
        self.offered.as_ref().is_some_and(|it| it.is_mock)
    }

    /// Of the names that the project keeps records for, the wildcards and those with a certificate.
    fn recorded_names(&self, cx: &Context<'_>) -> Vec<DnsName> {
        let facts = cx.shared(RECORDED);
        let names = BTreeSet::from_iter(facts.iter().filter_map(|it| it.value.as_str()));
        let is_certified = |name: &DnsName| {
            let mut all = self.certificates.iter();
            all.any(|it| it.dns_names.contains(name))
        };
        let names = names.into_iter().flat_map(str::parse::<DnsName>);
        names
            .filter(|it| it.is_wildcard() || is_certified(it))
            .collect()
    }
}

impl Offered {
    /// For a `host` that none of the `certificates` is for.
    pub(super) fn lacks_certificate(&self, host: &DnsName, certificates: &[Certificate]) -> Error {
        let names = certificates.iter().flat_map(|it| &it.dns_names);
        let names = Vec::from_iter(names.map(DnsName::as_str));
        let has = match names.is_empty() {
            true => "no certificate".to_owned(),
            false => format!("certificates only for {}", names.join(", ")),
        };
        Error::new(format!(
            "{host} needs a certificate, and the access point of `{}` has {has}. Choose a host that one covers, or \
             have that project wire another to its `certificates`",
            self.project
        ))
    }

    /// Fails if `route` would need a copy of `certificate`.
    pub(super) fn require_beside(
        &self,
        certificate: &Certificate,
        route: &Route<'_>,
    ) -> Result<()> {
        let is_beside = certificate.k8s_cluster.id == route.gateway.k8s_cluster.id
            && certificate.secret.namespace() == route.namespace;
        if is_beside {
            return Ok(());
        }
        Err(Error::new(format!(
            "an Ingress can use only a certificate in its own namespace, and the key of `{0}` is not copied. Make \
             an access point here, from the `gateway` of that one and an issuer of your own",
            self.project
        )))
    }

    /// Fails if a host of `route` needs a record that there is not.
    pub(super) fn require_records(&self, route: &Route<'_>) -> Result<()> {
        let Some(records) = self
            .records
            .as_ref()
            .filter(|_| route.args.dns != Some(false))
        else {
            return Ok(());
        };
        // In DNS, a wildcard stands for any number of labels.
        let resolves = |host: &DnsName| {
            let is_under =
                |it: &DnsName| host.as_str().ends_with(it.as_str().trim_start_matches('*'));
            records
                .iter()
                .any(|it| it == host || (it.is_wildcard() && is_under(it)))
        };
        let Some(host) = route.hosts.iter().find(|it| !resolves(it)) else {
            return Ok(());
        };
        let parent = host.as_str().split_once('.').unwrap_or_default().1;
        Err(Error::new(format!(
            "{host} needs a DNS record, and `{0}` keeps its DNS credentials to itself. Have that project add a \
             `dns.record-set.v1` for `*.{parent}`, or set `dns: false` on the route if the host has its record elsewhere",
            self.project
        )))
    }
}
