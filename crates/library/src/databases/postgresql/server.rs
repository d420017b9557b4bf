//! The component `k8s.apps.postgresql.v1`.

use indexmap::IndexMap;
use lodestate_model::{
    Context, Error, Meta, Result, Unit,
    backups::{AFTER_RESTORE, SOURCE},
    data,
    json::text,
    network::L4Endpoint,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::{ADMIN, IMAGE, OwnServer, PORT, PostgresqlConnection, USER};
use crate::{
    Service, Storage, Workload,
    backups::BackupSource,
    databases::server::{
        self, ADMIN_LABEL, DATA, Inputs, PASSWORD, Program, Running, Server, ServerArgs,
    },
    helper, merge,
};

const DEFAULT_SIZE: &str = "10Gi";
const OUR_SETTINGS: [&str; 5] = [
    "data_directory",
    "hba_file",
    "listen_addresses",
    "port",
    "unix_socket_directories",
];

pub(in crate::databases) struct ServerUnit;

#[derive(Deserialize, JsonSchema)]
pub(in crate::databases) struct Args {
    /// Where its data is: a size, a new claim's details, or `{claim}`. Default: `10Gi`.
    storage: Option<Storage>,
    /// The official image, or one that is built on it. Default: `postgres:18-trixie`.
    image: Option<String>,
    /// Settings of `postgresql.conf`, such as `max_connections: 200`. A change restarts it.
    #[serde(default)]
    settings: IndexMap<String, String>,
    #[serde(flatten, deserialize_with = "crate::flattened")]
    server: ServerArgs,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::databases) struct Outputs {
    /// The superuser's connection. Give an app a `postgresql.database.v1` on it.
    connection: PostgresqlConnection,
    /// Its Service.
    service: Service,
    /// Every way to reach that.
    endpoints: Vec<L4Endpoint>,
    /// Its StatefulSet.
    workload: Workload,
}

impl Unit for ServerUnit {
    const META: Meta = Meta::new(
        "k8s.apps.postgresql.v1",
        "PostgreSQL",
        "Runs one PostgreSQL server on a claim, with a generated password and a network policy that admits only its clients.",
    )
    .shown("Data", "database");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        server::check_settings(&args.settings, &OUR_SETTINGS)?;
        if matches!(args.storage, Some(Storage::Scratch { .. })) {
            return Err(
                Error::new("the server's databases would go with each pod: give a size")
                    .at("storage"),
            );
        }
        let image = args.image.as_deref().unwrap_or(IMAGE);
        let server = Server::new(cx, &args.server, &inputs)?;
        let default = Storage::Size(DEFAULT_SIZE.to_owned());
        let program = Program {
            container: container(&server, image, &args.settings),
            // `initdb` needs its user to have a name, and Alpine's `postgres` has another number.
            files: [(
                "/etc/passwd".to_owned(),
                format!("{ADMIN}:x:{USER}:{USER}::/tmp:/bin/sh\n"),
            )]
            .into(),
            port: PORT,
            user: USER,
            storage: Some(args.storage.as_ref().unwrap_or(&default)),
        };
        let Running {
            workload,
            service,
            claim,
        } = server.declare(cx, program)?;
        let live = server.slot.live(cx).unwrap_or_default();
        refuse_other_major(&live, image, claim.as_deref())?;

        let to = PostgresqlConnection::to(
            &service.host,
            service.port.unwrap_or(PORT),
            service.endpoints.clone(),
            image,
        );
        let mut connection = to.logging_in(cx, [ADMIN, &server.password, ADMIN]);
        let mut body = server.slot.declared(cx);
        if let Some(body) = &mut body {
            body["metadata"]["annotations"][data::SERVER] = data::server_tag(&service.host).into();
        }
        connection.server = Some(OwnServer {
            workload: workload.resource.clone(),
            secret_name: server.secret.name().to_owned(),
            claim,
            pull: body.and_then(|it| it.pointer("/spec/template/spec/imagePullSecrets").cloned()),
        });
        if let Some(repository) = args.server.backup.repository(inputs.restic_repo.as_ref())? {
            let script = include_str!("scripts/backup.sh");
            let mut source = connection.client(SOURCE, script, server.secret.name(), PASSWORD);
            merge(
                &mut source,
                json!({"env": [helper::variable("PROJECT", cx.project())]}),
            );
            let subject = BackupSource {
                origin: None,
                source: Some(source),
                template: json!({}),
                annotations: json!({AFTER_RESTORE: format!("{ADMIN_LABEL}={}", workload.name())}),
            };
            args.server
                .backup
                .declare(cx, &server.slot, repository, subject)?;
        }
        Ok(Outputs {
            connection,
            endpoints: service.endpoints.clone(),
            service,
            workload,
        })
    }
}

fn container(server: &Server<'_>, image: &str, settings: &IndexMap<String, String>) -> Value {
    let mut container =
        helper::container("postgres", image, include_str!("scripts/start.sh"), USER);
    let line = |(name, value): (&String, &String)| {
        helper::literal(&format!(
            "{name} = '{}'",
            value.replace('\\', r"\\").replace('\'', "''")
        ))
    };
    let own = json!({
        "env": [
            helper::variable("PGDATA", &format!("{DATA}/postgres")),
            helper::variable("PGHOST", "/tmp"),
            helper::variable("PGUSER", ADMIN),
            server.password_as("POSTGRES_PASSWORD"),
        ],
        // The server that sets the password listens on no TCP port.
        "readinessProbe": {"exec": {"command": ["pg_isready", "--quiet", "--host=127.0.0.1"]}, "periodSeconds": 2, "timeoutSeconds": 5},
        // On SIGTERM it would wait for its clients to leave.
        "lifecycle": {"preStop": {"exec": {"command": ["pg_ctl", "stop", "--mode=fast", "--no-wait"]}}},
        // Parallel queries need more than a container's own 64 MB.
        "volume": {"name": "shared-memory", "emptyDir": {"medium": "Memory"}},
        "volumeMount": {"name": "shared-memory", "mountPath": "/dev/shm"},
    });
    merge(&mut container, own);
    if !settings.is_empty() {
        container["args"] = settings.iter().map(line).collect();
    }
    container
}

/// The pod would only fail, but by then the old one has stopped.
fn refuse_other_major(live: &Value, image: &str, claim: Option<&str>) -> Result<()> {
    let status = &live["status"];
    let has_run =
        status["readyReplicas"] == 1 && status["currentRevision"] == status["updateRevision"];
    let old = text(&live["spec"]["template"]["spec"]["containers"][0]["image"]);
    match (major(old), major(image)) {
        (Some(old), Some(new)) if old != new && has_run && server::claim_of(live).as_deref() == claim => {
            Err(Error::new(format!(
                "PostgreSQL {new} cannot read the data of {old}. Stay on {old}; or run `lodestate backup`, give `storage` \
                 a new `name`, apply with `--replace`, and run `lodestate restore`"
            ))
            .at("image"))
        }
        _ => Ok(()),
    }
}

/// As far as its tag tells: `postgres:18.1-alpine`, `pgvector/pgvector:pg18`, `timescaledb:2.25.0-pg18`.
fn major(image: &str) -> Option<u32> {
    let (_, tag) = image
        .split('@')
        .next()?
        .rsplit('/')
        .next()?
        .split_once(':')?;
    let version = tag
        .split('-')
        .find_map(|it| it.strip_prefix("pg"))
        .unwrap_or(tag);
    // A smaller or larger number counts someone's own builds.
    version
        .split(['.', '-'])
        .next()?
        .parse()
        .ok()
        .filter(|it| (10..40).contains(it))
}
