//! The component `k8s.apps.valkey.v1`.

use indexmap::IndexMap;
use lodestate_model::{
    Context, Error, Meta, Result, SecretText, Unit,
    backups::SOURCE,
    entity,
    json::text,
    network::{L3, L4, L4Endpoint},
    quantity,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    login,
    server::{self, Inputs, Program, Running, Server, ServerArgs},
};
use crate::{Kind, Service, Slot, Storage, Workload, backups::BackupSource, claim, helper, merge};

const IMAGE: &str = "valkey/valkey:9";
const PORT: u16 = 6379;
/// The user `valkey` of the official images.
const USER: u32 = 999;
/// Every version of `valkey-cli` reads it.
const PASSWORD_VARIABLE: &str = "REDISCLI_AUTH";
const OUR_SETTINGS: [&str; 10] = [
    "appenddirname",
    "appendfilename",
    "appendonly",
    "bind",
    "dbfilename",
    "dir",
    "masterauth",
    "port",
    "primaryauth",
    "requirepass",
];
/// A restore makes it a replica for a moment. If that is cut short, a restart makes it take writes again.
const IS_STRANDED: &str =
    "valkey-cli info replication | tr -d '\\r\\n' | grep -q 'link_status:down.*sync_in_progress:0'";

/// How to log in to a Valkey server.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = entity("valkey.connection.v1", "#6983ff").includes("endpoints", &[L4, L3]))]
#[non_exhaustive]
pub struct ValkeyConnection {
    /// The server's host.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The user.
    pub user: String,
    /// The user's password.
    pub password: SecretText,
    /// The number of the database.
    pub database: u16,
    /// All of that as `redis://…`, which every client reads.
    pub url: SecretText,
    /// Every way to reach the server, for `allowedEndpoints`.
    pub endpoints: Vec<L4Endpoint>,
}

pub(super) struct ValkeyUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Args {
    /// Where its keys are kept: a size, a new claim's details, or `{claim}`. Without it, it is a cache
    /// that starts empty and evicts keys when it is full.
    storage: Option<Storage>,
    /// Whether it logs each write, and so loses at most a second in a crash. Otherwise it saves from time
    /// to time. Default: yes, if it has `storage`.
    append_only: Option<bool>,
    /// The official image, or one that is built on it. Default: `valkey/valkey:9`.
    image: Option<String>,
    /// Settings of `valkey.conf`, such as `maxmemory: 256mb`. A change restarts it.
    #[serde(default)]
    settings: IndexMap<String, String>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    server: ServerArgs,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Outputs {
    /// The connection.
    connection: ValkeyConnection,
    /// Its Service.
    service: Service,
    /// Every way to reach that.
    endpoints: Vec<L4Endpoint>,
    /// Its StatefulSet.
    workload: Workload,
}

impl Unit for ValkeyUnit {
    const META: Meta = Meta::new(
        "k8s.apps.valkey.v1",
        "Valkey",
        "Runs one Valkey server, as a cache or on a claim, with a generated password and a network policy that \
         admits only its clients.",
    )
    .shown("Data", "zap");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        server::check_settings(&args.settings, &OUR_SETTINGS)?;
        let image = args.image.as_deref().unwrap_or(IMAGE);
        let server = Server::new(cx, &args.server, &inputs)?;
        let program = Program {
            container: args.container(&server, image)?,
            files: IndexMap::new(),
            port: PORT,
            user: USER,
            storage: args.storage.as_ref(),
        };
        let Running {
            workload,
            service,
            claim,
        } = server.declare(cx, program)?;
        let port = service.port.unwrap_or(PORT);
        if let Some(repository) = args.server.backup.repository(inputs.restic_repo.as_ref())? {
            let mut source =
                helper::container(SOURCE, image, include_str!("scripts/backup.sh"), USER);
            let variables = [
                helper::variable("HOST", &service.host),
                helper::variable("PORT", &port.to_string()),
                server.password_as(PASSWORD_VARIABLE),
                json!({"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}),
            ];
            merge(&mut source, json!({"env": variables}));
            let claim = claim.map(|it| {
                Slot::new(
                    server.slot.cluster(),
                    Kind::CLAIM,
                    Some(workload.namespace()),
                    &it,
                )
            });
            let subject = BackupSource {
                origin: claim.map(|it| claim::uid(cx, &it)),
                source: Some(source),
                template: json!({}),
                annotations: Value::Null,
            };
            args.server
                .backup
                .declare(cx, &server.slot, repository, subject)?;
        }
        let user = "default";
        let url = login::url(
            cx,
            "redis",
            [user, &server.password, "0"],
            &service.host,
            port,
        );
        let connection = ValkeyConnection {
            host: service.host.clone(),
            port,
            user: user.to_owned(),
            password: SecretText::new(&server.password),
            database: 0,
            url: SecretText::new(&url),
            endpoints: service.endpoints.clone(),
        };
        Ok(Outputs {
            connection,
            endpoints: service.endpoints.clone(),
            service,
            workload,
        })
    }
}

impl Args {
    fn container(&self, server: &Server<'_>, image: &str) -> Result<Value> {
        let persistence = match (&self.storage, self.append_only) {
            (None, Some(true)) => {
                return Err(Error::new("the log needs a volume: give `storage`").at("appendOnly"));
            }
            (None, _) => "none",
            (Some(_), Some(false)) => "snapshots",
            (Some(_), _) => "log",
        };
        let mut settings = self.defaults();
        settings.extend(self.settings.clone());
        let line = |(name, value): (String, String)| match value.is_empty() {
            true => format!("{name} \"\""),
            false => helper::literal(&format!("{name} {value}")),
        };
        let mut container =
            helper::container("valkey", image, include_str!("scripts/start.sh"), USER);
        let own = json!({
            "args": Vec::from_iter(settings.into_iter().map(line)),
            "env": [helper::variable("PERSISTENCE", persistence), server.password_as(PASSWORD_VARIABLE)],
            // While it loads its keys, it answers with an error.
            "readinessProbe": {"exec": {"command": ["valkey-cli", "-e", "ping"]}, "periodSeconds": 2, "timeoutSeconds": 5},
            "livenessProbe": {"exec": {"command": ["sh", "-c", format!("! {IS_STRANDED}")]}, "timeoutSeconds": 30, "failureThreshold": 9},
            // With one pod there is no other to drain to.
            "lifecycle": {"preStop": {"exec": {"command": ["true"]}}},
        });
        merge(&mut container, own);
        Ok(container)
    }

    /// By itself it would grow until the kernel kills it.
    fn defaults(&self) -> IndexMap<String, String> {
        let is_cache = self.storage.is_none();
        let limit = self
            .server
            .resources
            .as_ref()
            .map(|it| &it.value["limits"]["memory"]);
        let limit = limit.and_then(|it| it.as_f64().or_else(|| quantity::parse(text(it))));
        // To save its keys it forks, which can take as much again.
        let most = limit.map(|bytes| format!("{:.0}", bytes * if is_cache { 0.75 } else { 0.5 }));
        let settings = [
            ("maxmemory", most.or(is_cache.then(|| "256mb".to_owned()))),
            (
                "maxmemory-policy",
                Some(
                    if is_cache {
                        "allkeys-lru"
                    } else {
                        "noeviction"
                    }
                    .to_owned(),
                ),
            ),
        ];
        settings
            .into_iter()
            .filter_map(|(name, it)| Some((name.to_owned(), it?)))
            .collect()
    }
}
