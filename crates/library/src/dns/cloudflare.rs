//! The component `cloudflare.connection.v1`, its records and its DNS-01 solver.

use lodestate_model::{
    Context, Error, Meta, NoInputs, Question, Registry, Result, SecretText, Unit,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::{Host, Url};

use super::{
    Dns01Solver, DnsName, DnsProvider, RecordSet, RecordWriter,
    provider::{Connection, ProviderOutputs},
};
use crate::{Content, Secret, Slot};

const NAME: &str = "cloudflare";
const API: &str = "https://api.cloudflare.com/client/v4";
/// Leaves the time to Cloudflare. A proxied record always has it.
const AUTOMATIC_TTL: u32 = 1;
const PROXIED_HTTP_PORTS: &[u16] = &[80, 2052, 2082, 2086, 2095, 8080, 8880];
const PROXIED_HTTPS_PORTS: &[u16] = &[443, 2053, 2083, 2087, 2096, 8443];

pub(super) fn register(registry: &mut Registry) {
    registry.add::<Cloudflare>();
    registry.implement::<dyn RecordWriter>(NAME, Box::new(Cloudflare));
    registry.implement::<dyn Dns01Solver>(NAME, Box::new(Cloudflare));
}

struct Cloudflare;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Args {
    /// An API token with the permissions Zone Read and DNS Write.
    api_token: SecretText,
    /// The zones to use. Default: all that the token sees.
    #[serde(default)]
    zones: Vec<DnsName>,
    /// The API's URL. Default: `https://api.cloudflare.com/client/v4`.
    base_url: Option<String>,
}

/// As a question, it asks for the zones that the token sees.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    base_url: String,
    api_token: SecretText,
}

impl Question for Settings {
    const TOPIC: &'static str = NAME;
    /// None when the command may not use the network.
    type Answer = Option<Vec<String>>;
}

impl Unit for Cloudflare {
    const META: Meta = Meta::new(
        "cloudflare.connection.v1",
        "Cloudflare",
        "Keeps records in the zones that an API token sees.",
    )
    .shown("DNS", "cloud")
    .connects();
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = ProviderOutputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<ProviderOutputs> {
        let api_token = SecretText::new(args.api_token.expose().trim());
        cx.conceal(api_token.expose());
        let base_url = args.base_url.unwrap_or_else(|| API.to_owned());
        if !Url::parse(&base_url).is_ok_and(|url| keeps_secrets(&url)) {
            return Err(Error::new(
                "the API's URL starts with `https://`, unless it is on loopback",
            )
            .at("baseUrl"));
        }
        let connection = Connection {
            id: cx.name(),
            settings: Settings {
                base_url,
                api_token,
            },
        };
        let impl_ref = connection.provide(cx, NAME)?;
        let mut zones = args.zones;
        if zones.is_empty()
            && let Some(seen) = cx.ask(&connection.settings)?
        {
            zones = seen.iter().filter_map(|zone| zone.parse().ok()).collect();
            if zones.is_empty() {
                return Err(Error::new(
                    "this token sees no zone: give it the permission Zone Read",
                )
                .at("apiToken"));
            }
        }
        Ok(ProviderOutputs {
            dns_provider: DnsProvider::new(cx, zones, impl_ref),
        })
    }
}

fn keeps_secrets(url: &Url) -> bool {
    let loopback = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    url.scheme() == "https" || (url.scheme() == "http" && loopback)
}

impl RecordWriter for Cloudflare {
    fn write(&self, cx: &mut Context<'_>, data: &Value, records: &RecordSet<'_>) -> Result<()> {
        let ttl = records
            .ttl
            .filter(|_| !records.proxied)
            .unwrap_or(AUTOMATIC_TTL);
        if ttl != AUTOMATIC_TTL && !(30..=86_400).contains(&ttl) {
            return Err(Error::new(format!(
                "Cloudflare takes a `ttl` from 60 to 86400 seconds (from 30 in an Enterprise zone), and not {ttl}"
            )));
        }
        let spec = json!({"values": records.values, "ttl": ttl, "proxied": records.proxied});
        records.declare(
            cx,
            &Connection::<Settings>::deserialize(data)?.target(NAME)?,
            spec,
        );
        Ok(())
    }

    fn proxied_ports(&self, secure: bool) -> Option<&[u16]> {
        Some(if secure {
            PROXIED_HTTPS_PORTS
        } else {
            PROXIED_HTTP_PORTS
        })
    }
}

impl Dns01Solver for Cloudflare {
    fn solver(&self, cx: &mut Context<'_>, data: &Value, secret: &Slot<'_>) -> Result<Value> {
        let token = Connection::<Settings>::deserialize(data)?
            .settings
            .api_token;
        let secret = Secret::declare(cx, secret, &Content::text([("api-token", token.expose())]))?;
        Ok(
            json!({"cloudflare": {"apiTokenSecretRef": {"name": secret.name(), "key": "api-token"}}}),
        )
    }
}
