//! The component `postgresql.database.v1`.

use lodestate_model::{
    Context, Error, Meta, Result, SecretText, Unit,
    clients::Guarded,
    data::{self, Deletion},
    names, unknown,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connection::PostgresqlConnection;
use crate::{
    Cluster, Content, ImageRegistry, Kind, Metadata, Namespace, Secret, Slot, claim,
    databases::{
        login,
        server::{ADMIN_LABEL, PASSWORD},
    },
    helper, merge,
    native::{items, lean},
    registry,
};

/// The key under which its Secret has the administrator's password for a server that runs elsewhere.
const ADMIN_PASSWORD: &str = "adminPassword";
/// PostgreSQL cuts a longer name short.
const LONGEST_NAME: usize = 63;
const DEADLINE_SECONDS: i64 = 1800;

pub(in crate::databases) struct DatabaseUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::databases) struct Args {
    /// The database's name. Default: the instance's.
    database: Option<String>,
    /// The role that owns it. Default: named as the database.
    user: Option<String>,
    /// The user's password. Default: a generated one.
    password: Option<SecretText>,
    /// Extensions to create in it, such as `pg_trgm`.
    #[serde(default)]
    extensions: Vec<String>,
    /// Takes over a role and database that were made by hand, and sets the role's password. A preview never does.
    #[serde(default)]
    adopt: bool,
    /// The same for those of this other project, such as `shop.prod`.
    adopt_from: Option<String>,
    /// Where its Job runs, for a server that runs elsewhere. Default: the project's namespace, else one named as the instance.
    namespace: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::databases) struct Inputs {
    /// The server, as a role that may create roles and databases.
    connection: PostgresqlConnection,
    /// The cluster in which a Job sets it up.
    k8s_cluster: Cluster,
    /// The registries whose credentials that Job's image is pulled with.
    #[serde(default)]
    registries: Vec<ImageRegistry>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::databases) struct Outputs {
    /// The app's connection.
    connection: PostgresqlConnection,
}

impl Unit for DatabaseUnit {
    const META: Meta = Meta::new(
        "postgresql.database.v1",
        "PostgreSQL database",
        "Makes a database and a role for one app, closed to the other roles. It is kept like a volume.",
    )
    .shown("Data", "table");
    type Args = Args;
    type Inputs = Inputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
        let admin = &inputs.connection;
        let database = args
            .database
            .clone()
            .unwrap_or_else(|| names::shorten(&cx.name(), LONGEST_NAME));
        let user = args.user.as_deref().unwrap_or(&database);
        args.check(&database, user, admin)?;
        let password = login::password(cx, args.password.as_ref())?;
        let slot = job_slot(cx, &args, &inputs)?;
        let guarded = Guarded {
            cluster: inputs.k8s_cluster.id.clone(),
            host: admin.host.clone(),
            password: password.clone(),
            is_foreign: false,
        };
        admin
            .server
            .iter()
            .for_each(|_| cx.share(Guarded::TOPIC, json!(guarded)));

        let secret = secret_slot(&slot, admin, &database);
        let digests = [&*database, secret.resource().name()].map(|it| names::digest(&it.into()));
        let mark = format!(
            "Lodestate {}/{:.12}/{:.12}",
            cx.project(),
            digests[0],
            digests[1]
        );
        refuse_other_owner(cx, &slot, &mark, user)?;
        let mut spec = job(cx, &slot, &inputs, secret.resource().name())?;
        let variables = [("DATABASE", &*database), ("ROLE", user), ("MARK", &mark)];
        add_variables(
            &mut spec,
            &variables.map(|(name, it)| helper::variable(name, it)),
        );
        let mut deletion = Deletion {
            job: spec.clone(),
            claim: admin.server.as_ref().and_then(|it| it.claim.clone()),
            login: Some(names::digest(&json!([admin.host, admin.port, admin.user]))),
        };
        deletion.job["template"]["spec"]["containers"][0]["args"] = json!(["drop"]);
        let mut content = Content::text([
            (PASSWORD, password.clone()),
            (data::DELETION, json!(deletion).to_string()),
        ]);
        if admin.server.is_none() {
            content.text.insert(
                ADMIN_PASSWORD.to_owned(),
                admin.password.expose().to_owned(),
            );
        }
        let secret = Secret::declare(cx, &secret, &content)?;

        let extensions = args.extensions.iter().map(|it| helper::literal(it));
        spec["template"]["spec"]["containers"][0]["args"] = ["create".to_owned()]
            .into_iter()
            .chain(extensions)
            .collect();
        let mut variables = vec![helper::secret_variable(
            "ROLE_PASSWORD",
            secret.name(),
            PASSWORD,
        )];
        variables.extend(args.adoption(cx));
        // A server on a new volume needs the database anew.
        if let Some(name) = &deletion.claim {
            let claim = Slot::new(
                slot.cluster(),
                Kind::CLAIM,
                Some(slot.resource().namespace()),
                name,
            );
            variables.push(helper::variable("VOLUME", &claim::uid(cx, &claim)));
        }
        add_variables(&mut spec, &variables);
        helper::follow(&mut spec, &secret);
        let mut labels = spec["template"]["metadata"]["labels"].clone();
        labels[data::SERVER] = data::server_tag(&admin.host).into();
        slot.declare(cx, json!({"metadata": {"labels": labels}, "spec": spec}))?;
        let connection = admin.logging_in(cx, [user, &password, &database]);
        Ok(Outputs { connection })
    }
}

impl Args {
    /// The variables that tell the script whose role it may take over.
    fn adoption(&self, cx: &Context<'_>) -> Vec<Value> {
        if cx.is_preview() {
            return vec![helper::variable("PREVIEW", "true")];
        }
        let by_hand = self.adopt.then(|| helper::variable("ADOPT", "true"));
        let project = self
            .adopt_from
            .iter()
            .map(|it| helper::variable("ADOPT_FROM", it));
        project.chain(by_hand).collect()
    }

    fn check(&self, database: &str, user: &str, admin: &PostgresqlConnection) -> Result<()> {
        let user_arg = if self.user.is_some() {
            "user"
        } else {
            "database"
        };
        let extensions = self.extensions.iter().map(|it| ("extensions", it.as_str()));
        for (arg, name) in [("database", database), (user_arg, user)]
            .into_iter()
            .chain(extensions)
        {
            if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
                return Err(
                    Error::new(format!("a name is one line of 1 to {LONGEST_NAME} bytes")).at(arg),
                );
            }
        }
        if ["postgres", "template0", "template1", &admin.database].contains(&database)
            || database.starts_with("lodestate_")
        {
            return Err(Error::new(format!(
                "`{database}` is the server's own database: give `database` another name"
            ))
            .at("database"));
        }
        if ["postgres", "public", "none", &admin.user].contains(&user) || user.starts_with("pg_") {
            return Err(Error::new(format!(
                "`{user}` is the server's own role: give `user` another name"
            ))
            .at(user_arg));
        }
        Ok(())
    }
}

/// Fails if the Job of `slot` has made the database of this `mark` for another role than `user`.
fn refuse_other_owner(cx: &mut Context<'_>, slot: &Slot<'_>, mark: &str, user: &str) -> Result<()> {
    let live = slot.live(cx).unwrap_or_default();
    let variables = items(&live["spec"]["template"]["spec"]["containers"][0]["env"]);
    let has = |name, value| variables.contains(&helper::variable(name, value));
    if live["status"]["succeeded"].is_null() || !has("MARK", mark) || has("ROLE", user) {
        return Ok(());
    }
    let message = format!(
        "the database belongs to another role, and its tables would not follow: leave `user` as it was. If you have \
         given it to `{user}` by hand, delete {} and set `adopt: true`",
        slot.resource()
    );
    Err(Error::new(message).at("user"))
}

/// Beside the project's own server, so that its password stays in that namespace.
fn job_slot<'a>(cx: &mut Context<'_>, args: &Args, inputs: &'a Inputs) -> Result<Slot<'a>> {
    let cluster = &inputs.k8s_cluster;
    let namespace = match &inputs.connection.server {
        Some(server) => {
            server
                .workload
                .require_cluster(cluster)
                .map_err(|error| error.at("inputs.connection"))?;
            Namespace::named(cluster, server.workload.namespace())?
        }
        None => Namespace::resolve(cx, cluster, args.namespace.as_deref(), None)?,
    };
    Ok(Slot::new(
        cluster,
        Kind::JOB,
        Some(namespace.name()),
        &Kind::JOB.fit(&cx.name()),
    ))
}

/// The Secret that stands for the database. It is named after that and its server, so another of
/// either is other data.
fn secret_slot<'a>(job: &Slot<'a>, admin: &PostgresqlConnection, database: &str) -> Slot<'a> {
    let server = match &admin.server {
        Some(server) => json!(server.workload.name()),
        None => json!([admin.host, admin.port]),
    };
    let words = database
        .split(|it: char| !it.is_ascii_alphanumeric())
        .filter(|it| !it.is_empty());
    let words = Vec::from_iter(["database"].into_iter().chain(words))
        .join("-")
        .to_lowercase();
    let mut name = format!("{words}-{:.6}", names::digest(&json!([server, database])));
    // The name is as unknown as the host. The placeholder for a port is valid in one.
    if unknown::within(&server) {
        name = format!("{words}-{}", unknown::PORT);
    }
    let metadata = Metadata {
        annotations: [(
            data::ANNOTATION.to_owned(),
            format!("the database {database}"),
        )]
        .into(),
        ..Metadata::default()
    };
    Slot::new(
        job.cluster(),
        Kind::SECRET,
        Some(job.resource().namespace()),
        &name,
    )
    .with_metadata(&metadata)
}

/// The spec of a Job that runs the script as the administrator.
fn job(cx: &mut Context<'_>, slot: &Slot<'_>, inputs: &Inputs, own_secret: &str) -> Result<Value> {
    let admin = &inputs.connection;
    let (server, secret, key, pull) = match &admin.server {
        Some(it) => (
            it.workload.name(),
            &*it.secret_name,
            PASSWORD,
            json!(it.pull),
        ),
        None => {
            let pull = registry::pull_secrets(
                cx,
                &slot.sibling(Kind::SECRET, "-pull"),
                &inputs.registries,
            )?;
            ("", own_secret, ADMIN_PASSWORD, json!(pull))
        }
    };
    let container = admin.client(
        data::CONTAINER,
        include_str!("scripts/database.sh"),
        secret,
        key,
    );
    let mut spec = helper::job(json!({ADMIN_LABEL: server}), container, DEADLINE_SECONDS);
    merge(
        &mut spec["template"]["spec"],
        lean(json!({"imagePullSecrets": pull})),
    );
    Ok(spec)
}

fn add_variables(job: &mut Value, variables: &[Value]) {
    merge(
        &mut job["template"]["spec"]["containers"][0],
        json!({"env": variables}),
    );
}
