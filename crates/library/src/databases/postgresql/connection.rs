//! The entity and the component `postgresql.connection.v1`.

use lodestate_model::{
    Context, Error, Meta, NoInputs, Result, SecretText, Unit, entity,
    network::{Endpoint, Host, L3, L4, L4Endpoint, Protocol},
    unknown,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Resource, databases::login, helper, merge};

/// `postgres:18` moves to each new Debian, whose order of text may not be that of the indexes.
pub(super) const IMAGE: &str = "postgres:18-trixie";
pub(super) const PORT: u16 = 5432;
/// The user id of the official images on Debian.
pub(super) const USER: u32 = 999;
/// The first user of a server, and its first database.
pub(super) const ADMIN: &str = "postgres";

/// How to log in to a PostgreSQL database.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("postgresql.connection.v1", "#336791").includes("endpoints", &[L4, L3]))]
#[non_exhaustive]
pub struct PostgresqlConnection {
    /// The server's host.
    pub host: String,
    /// Its port.
    pub port: u16,
    /// The role.
    pub user: String,
    /// The user's password.
    pub password: SecretText,
    /// The database.
    pub database: String,
    /// All of that as `postgresql://…`.
    pub url: SecretText,
    /// The `sslmode` of libpq, if the server has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ssl_mode: Option<String>,
    /// The authority of its certificate, in PEM.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ca_certificate: Option<String>,
    /// Every way to reach the server, for `allowedEndpoints`.
    pub endpoints: Vec<L4Endpoint>,
    /// An image that has a `psql` for it.
    pub image: String,
    /// The server, if the project runs it and this is its administrator's connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) server: Option<OwnServer>,
}

/// A server of `k8s.apps.postgresql.v1`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct OwnServer {
    /// Its StatefulSet.
    pub(super) workload: Resource,
    /// The name of the Secret that has its password.
    pub(super) secret_name: String,
    /// The name of its PersistentVolumeClaim.
    pub(super) claim: Option<String>,
    /// Its pods' `imagePullSecrets`.
    pub(super) pull: Option<Value>,
}

impl PostgresqlConnection {
    /// The same server for another user, password and database.
    pub(super) fn logging_in(&self, cx: &Context<'_>, login: [&str; 3]) -> Self {
        let host = if self.host.contains(':') {
            format!("[{}]", self.host)
        } else {
            self.host.clone()
        };
        let mut url = login::url(cx, "postgresql", login, &host, self.port);
        url.extend(self.ssl_mode.iter().map(|it| format!("?sslmode={it}")));
        let [user, password, database] = login;
        Self {
            user: user.to_owned(),
            password: SecretText::new(password),
            database: database.to_owned(),
            url: SecretText::new(&url),
            server: None,
            ..self.clone()
        }
    }

    /// One that is yet to get its login.
    pub(super) fn to(host: &str, port: u16, endpoints: Vec<L4Endpoint>, image: &str) -> Self {
        Self {
            host: host.to_owned(),
            port,
            user: String::new(),
            password: SecretText::default(),
            database: String::new(),
            url: SecretText::default(),
            ssl_mode: None,
            ca_certificate: None,
            endpoints,
            image: image.to_owned(),
            server: None,
        }
    }

    /// A container that runs `script` with this connection, whose password is in `secret` under `key`.
    pub(super) fn client(&self, name: &str, script: &str, secret: &str, key: &str) -> Value {
        let script = [include_str!("scripts/client.sh"), script].concat();
        let mut container = helper::container(name, &self.image, &script, USER);
        let mut variables = vec![
            helper::variable("PGHOST", &self.host),
            helper::variable("PGPORT", &self.port.to_string()),
            helper::variable("PGUSER", &self.user),
            helper::variable("PGDATABASE", &self.database),
            helper::secret_variable("PGPASSWORD", secret, key),
        ];
        let tls = [
            ("PGSSLMODE", &self.ssl_mode),
            ("CA_CERTIFICATE", &self.ca_certificate),
        ];
        variables.extend(
            tls.into_iter()
                .filter_map(|(name, it)| Some(helper::variable(name, it.as_ref()?))),
        );
        merge(&mut container, json!({"env": variables}));
        container
    }
}

pub(in crate::databases) struct ConnectionUnit;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(in crate::databases) struct Args {
    /// The server's name or address.
    host: String,
    /// Its port. Default: 5432.
    #[schemars(range(min = 1))]
    port: Option<u16>,
    /// A role. For `postgresql.database.v1` it must be able to create roles and databases. Default: `postgres`.
    user: Option<String>,
    /// The user's password.
    password: SecretText,
    /// The database to connect to. Default: `postgres`.
    database: Option<String>,
    /// How the connection is protected. Default: libpq's, which is `prefer`.
    ssl_mode: Option<SslMode>,
    /// The authority of the server's certificate, in PEM. `verify-ca` and `verify-full` need it.
    ca_certificate: Option<String>,
    /// An image that has a shell and `psql`. Default: `postgres:18-trixie`.
    image: Option<String>,
}

/// As in libpq.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(inline)]
enum SslMode {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::databases) struct Outputs {
    /// The connection.
    connection: PostgresqlConnection,
}

impl Unit for ConnectionUnit {
    const META: Meta = Meta::new(
        "postgresql.connection.v1",
        "PostgreSQL connection",
        "Describes a PostgreSQL server that runs elsewhere: at a cloud, or under an operator.",
    )
    .shown("Data", "plug");
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<Outputs> {
        let host = match args.host.contains(unknown::TEXT) {
            true => Ok(Host::Name(args.host.clone())),
            false => args.host.parse::<Host>(),
        };
        let host = host.map_err(|_| {
            Error::new("this is a host name or an address alone, without a port").at("host")
        })?;
        let verifies = matches!(args.ssl_mode, Some(SslMode::VerifyCa | SslMode::VerifyFull));
        if verifies && args.ca_certificate.is_none() {
            let message =
                "the official image trusts no authority: give the server's as `caCertificate`";
            return Err(Error::new(message).at("sslMode"));
        }
        let port = args.port.unwrap_or(PORT);
        let text = host.address().map_or(args.host, |it| it.to_string());
        let endpoints = vec![Endpoint::new(host).with_port(port, Protocol::Tcp)];
        let mut server = PostgresqlConnection::to(
            &text,
            port,
            endpoints,
            args.image.as_deref().unwrap_or(IMAGE),
        );
        server.ssl_mode = serde_json::from_value(json!(args.ssl_mode))?;
        server.ca_certificate = args.ca_certificate;
        let password = login::password(cx, Some(&args.password))?;
        let [user, database] =
            [&args.user, &args.database].map(|it| it.as_deref().unwrap_or(ADMIN));
        let connection = server.logging_in(cx, [user, &password, database]);
        Ok(Outputs { connection })
    }
}
