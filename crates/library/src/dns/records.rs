//! From endpoints to the records that publish them.

use std::collections::BTreeMap;

use lodestate_model::{
    Context, Error, Result,
    network::{self, Endpoint, Host, HostType, Visibility},
    unknown,
};

use super::{DnsName, DnsProvider, RecordSet, RecordWriter, by_longest_zone};

/// The topic of the names that the project keeps records for.
pub(crate) const RECORDED: &str = "recorded-names";

/// A name, and where it leads.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Records<'a> {
    /// The name.
    pub fqdn: &'a DnsName,
    /// Its addresses become A and AAAA records. With none, its first host name becomes a CNAME.
    pub endpoints: &'a [Endpoint],
    /// How many seconds they may be cached; none for the provider's default.
    pub ttl: Option<u32>,
    /// Whether traffic should pass through the provider's proxy, if it has one.
    pub proxied: bool,
}

impl<'a> Records<'a> {
    /// Records with the provider's defaults.
    pub fn new(fqdn: &'a DnsName, endpoints: &'a [Endpoint]) -> Self {
        Self {
            fqdn,
            endpoints,
            ttl: None,
            proxied: false,
        }
    }

    /// Declares the records at each provider that has the longest zone around the name.
    pub fn declare(&self, cx: &mut Context<'_>, providers: &[DnsProvider]) -> Result<()> {
        let name = self.fqdn;
        let ttl = self.ttl;
        let proxied = self.proxied;
        let keepers = by_longest_zone(providers, |provider| &provider.zones, name);
        if keepers.is_empty() {
            return Err(self.outside(providers));
        }
        cx.share(RECORDED, name.as_str().into());
        for (provider, zone) in keepers {
            let writer = cx.implementation::<dyn RecordWriter>(&provider.impl_ref.name)?;
            let zone = zone.map_or_else(|| cx.later_text(), DnsName::as_str);
            for (kind, values) in self.values()? {
                writer.write(
                    cx,
                    &provider.impl_ref.data,
                    &RecordSet {
                        zone,
                        name,
                        kind,
                        values,
                        ttl,
                        proxied,
                    },
                )?;
            }
        }
        Ok(())
    }

    /// An endpoint under the name for each port and protocol that it leads to; none for a wildcard.
    pub fn named(&self) -> Vec<Endpoint> {
        let rename = |endpoint: &Endpoint| {
            let mut named = endpoint.clone();
            named.host = self.fqdn.host()?;
            Some(named)
        };
        network::distinct(self.endpoints.iter().filter_map(rename))
    }

    /// Warns if the name leads to a proxy that does not listen on `port`, as on any node port.
    pub(crate) fn check_proxy(
        &self,
        cx: &mut Context<'_>,
        providers: &[DnsProvider],
        secure: bool,
        port: u16,
    ) -> Result<()> {
        for (provider, _) in by_longest_zone(providers, |provider| &provider.zones, self.fqdn) {
            let ports = cx
                .implementation::<dyn RecordWriter>(&provider.impl_ref.name)?
                .proxied_ports(secure);
            if let Some(ports) = ports
                .filter(|ports| self.proxied && port != unknown::PORT && !ports.contains(&port))
            {
                let ports: Vec<_> = ports.iter().map(u16::to_string).collect();
                return Err(Error::new(format!(
                    "{}:{port} cannot be reached through the proxy of `{}`, which listens on {}: give the \
                     gateway one of those as its public port, or drop `proxied`",
                    self.fqdn,
                    provider.name,
                    ports.join(", ")
                )));
            }
        }
        Ok(())
    }

    /// Says that none of `providers` has a zone for the name.
    pub(crate) fn outside(&self, providers: &[DnsProvider]) -> Error {
        let zones: Vec<_> = providers
            .iter()
            .flat_map(|provider| &provider.zones)
            .map(DnsName::as_str)
            .collect();
        Error::new(match zones.as_slice() {
            [] => format!(
                "{} needs a DNS provider: wire one to `dnsProviders`",
                self.fqdn
            ),
            zones => {
                format!(
                    "{} is in no zone of the DNS providers, which have {}",
                    self.fqdn,
                    zones.join(", ")
                )
            }
        })
    }

    fn values(&self) -> Result<BTreeMap<&'static str, Vec<String>>> {
        let itself = self.fqdn.host();
        let hosts = self.endpoints.iter().map(|endpoint| &endpoint.host);
        let (addresses, names): (Vec<&Host>, Vec<&Host>) = hosts
            .filter(|host| Some(*host) != itself.as_ref())
            .partition(|host| host.address().is_some());
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for host in if addresses.is_empty() {
            &names[..names.len().min(1)]
        } else {
            &addresses
        } {
            let kind = match host.host_type() {
                HostType::Ipv4 => "A",
                HostType::Ipv6 => "AAAA",
                HostType::Hostname => "CNAME",
            };
            sets.entry(kind).or_default().push(host.to_string());
        }
        if sets.is_empty() {
            return Err(Error::new(format!(
                "{} would lead only to itself: give it an address",
                self.fqdn
            )));
        }
        for values in sets.values_mut() {
            values.sort();
            values.dedup();
        }
        Ok(sets)
    }
}

/// The endpoints of the listed visibilities. With none listed, the most visible ones,
/// unless those are internal to a cluster.
pub(crate) fn publishable<E: AsRef<Endpoint> + Clone>(
    endpoints: &[E],
    filter: &[Visibility],
) -> Vec<Endpoint> {
    let kept = network::filter(endpoints, filter, &[])
        .into_iter()
        .map(|endpoint| endpoint.as_ref().clone());
    kept.filter(|endpoint| !filter.is_empty() || endpoint.visibility != Visibility::Internal)
        .collect()
}
