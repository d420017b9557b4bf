//! The component `dns.record-set.v1`.

use lodestate_model::{
    Context, Error, Meta, Result, Unit,
    network::{Endpoint, PatchMode, Visibility},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{DnsName, DnsProvider, Records, publishable};

pub(super) struct RecordSetUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// The records' name.
    fqdn: DnsName,
    /// Addresses for A and AAAA records, or one host name for a CNAME.
    #[serde(default)]
    values: Vec<Endpoint>,
    /// How many seconds the records may be cached. Default: 300, or Cloudflare's automatic time.
    #[schemars(range(max = 2_147_483_647))]
    ttl: Option<u32>,
    /// Whether traffic passes through the provider's proxy, where it has one.
    #[serde(default)]
    proxied: bool,
    /// Which wired endpoints are published. Default: the most visible, and never internal ones.
    #[serde(default)]
    endpoint_filter: Vec<Visibility>,
    /// Whether the output keeps the wired endpoints after the name.
    #[serde(default)]
    patch_mode: PatchMode,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inputs {
    /// Who keeps the records: those with the longest zone around the name.
    dns_providers: Vec<DnsProvider>,
    /// What the name leads to, besides `values`.
    #[serde(default)]
    endpoints: Vec<Endpoint>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    /// The name, once for each port and protocol, and the endpoints that it stands for.
    endpoints: Vec<Endpoint>,
}

impl Unit for RecordSetUnit {
    const META: Meta = Meta::new(
        "dns.record-set.v1",
        "DNS record set",
        "Publishes addresses as A and AAAA records, or a host name as a CNAME.",
    )
    .shown("DNS", "signpost");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let published = [
            args.values.clone(),
            publishable(&inputs.endpoints, &args.endpoint_filter),
        ]
        .concat();
        if published.is_empty() {
            return Err(Error::new(format!(
                "{} has nothing to lead to: give `values`, or wire endpoints that pass `endpointFilter`",
                args.fqdn
            )));
        }
        if let Some(index) = args
            .values
            .iter()
            .position(|value| value.host.address().is_none())
            && published
                .iter()
                .any(|other| other.host != args.values[index].host)
        {
            let message = "a host name makes a CNAME, which must be the only value under its name";
            return Err(Error::new(message).at(&format!("values.{index}")));
        }
        let records = Records {
            ttl: args.ttl,
            proxied: args.proxied,
            ..Records::new(&args.fqdn, &published)
        };
        records
            .declare(cx, &inputs.dns_providers)
            .map_err(|error| error.at("fqdn"))?;
        let known = [args.values, inputs.endpoints].concat();
        Ok(Outputs {
            endpoints: args.patch_mode.apply(known, records.named()),
        })
    }
}
