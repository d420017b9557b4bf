//! The component `dns.rfc2136.v1`, its records and its DNS-01 solver.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Context, Error, Meta, NoInputs, Registry, Result, SecretText, Unit,
    network::{Endpoint, Host},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Dns01Solver, DnsName, DnsProvider, RecordSet, RecordWriter,
    provider::{Connection, ProviderOutputs},
};
use crate::{Content, Secret, Slot};

const NAME: &str = "rfc2136";
const DEFAULT_TTL: u32 = 300;

pub(super) fn register(registry: &mut Registry) {
    registry.add::<Rfc2136>();
    registry.implement::<dyn RecordWriter>(NAME, Box::new(Rfc2136));
    registry.implement::<dyn Dns01Solver>(NAME, Box::new(Rfc2136));
}

struct Rfc2136;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The primary server, as `host` or `host:port`. It is reached over TCP, by default on port 53.
    server: Endpoint,
    /// The zones that the key may update.
    #[schemars(length(min = 1))]
    zones: Vec<DnsName>,
    /// The key that signs the updates.
    tsig: Tsig,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Tsig {
    /// The key's name on the server.
    name: String,
    /// Its algorithm.
    #[serde(default)]
    algorithm: Algorithm,
    /// Its secret, in base64 as the server's configuration has it.
    secret: SecretText,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
enum Algorithm {
    #[default]
    #[serde(rename = "hmac-sha256")]
    Sha256,
    #[serde(rename = "hmac-sha384")]
    Sha384,
    #[serde(rename = "hmac-sha512")]
    Sha512,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    server: String,
    tsig: Tsig,
}

impl Unit for Rfc2136 {
    const META: Meta = Meta::new(
        "dns.rfc2136.v1",
        "DNS server",
        "Keeps records on BIND, Knot or PowerDNS, by dynamic updates that are signed with a TSIG key.",
    )
    .shown("DNS", "server")
    .connects();
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = ProviderOutputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<ProviderOutputs> {
        let Args {
            server,
            zones,
            mut tsig,
        } = args;
        tsig.secret = SecretText::new(tsig.secret.expose().trim());
        cx.conceal(tsig.secret.expose());
        // With no cluster, a secret may be a mock that is not base64.
        if STANDARD.decode(tsig.secret.expose()).is_err()
            && !lodestate_model::unknown::within(&json!(tsig.secret))
        {
            return Err(
                Error::new("a TSIG secret is base64, as in the server's configuration")
                    .at("tsig.secret"),
            );
        }
        if let Some(index) = zones.iter().position(DnsName::is_wildcard) {
            return Err(
                Error::new("a zone is no wildcard: drop the `*.`").at(&format!("zones.{index}"))
            );
        }
        let port = server.port.unwrap_or(53);
        let server = match server.host {
            Host::Name(name) => format!("{name}:{port}"),
            Host::Address(address) => std::net::SocketAddr::new(address, port).to_string(),
        };
        let impl_ref = Connection {
            id: cx.name(),
            settings: Settings { server, tsig },
        }
        .provide(cx, NAME)?;
        Ok(ProviderOutputs {
            dns_provider: DnsProvider::new(cx, zones, impl_ref),
        })
    }
}

impl RecordWriter for Rfc2136 {
    fn write(&self, cx: &mut Context<'_>, data: &Value, records: &RecordSet<'_>) -> Result<()> {
        if records.kind == "CNAME" && records.name.as_str() == records.zone {
            return Err(Error::new(format!(
                "{} is the top of its zone, so it cannot be a CNAME to {}: give it addresses",
                records.name,
                records.values.concat()
            )));
        }
        let spec = json!({"values": records.values, "ttl": records.ttl.unwrap_or(DEFAULT_TTL)});
        records.declare(
            cx,
            &Connection::<Settings>::deserialize(data)?.target(NAME)?,
            spec,
        );
        Ok(())
    }
}

impl Dns01Solver for Rfc2136 {
    fn solver(&self, cx: &mut Context<'_>, data: &Value, secret: &Slot<'_>) -> Result<Value> {
        let Settings { server, tsig } = Connection::deserialize(data)?.settings;
        let algorithm = match tsig.algorithm {
            Algorithm::Sha256 => "HMACSHA256",
            Algorithm::Sha512 => "HMACSHA512",
            Algorithm::Sha384 => {
                return Err(Error::new(
                    "cert-manager cannot sign with hmac-sha384: use hmac-sha256 or hmac-sha512",
                ));
            }
        };
        let secret = Secret::declare(
            cx,
            secret,
            &Content::text([("tsig-secret", tsig.secret.expose())]),
        )?;
        Ok(json!({"rfc2136": {
            "nameserver": server,
            "tsigKeyName": tsig.name,
            "tsigAlgorithm": algorithm,
            "tsigSecretSecretRef": {"name": secret.name(), "key": "tsig-secret"},
        }}))
    }
}
