//! The component `common.existing-server.v1`.

use std::net::Ipv4Addr;

use lodestate_model::{
    Context, Error, Meta, NoInputs, Result, Unit, names,
    network::Endpoint,
    servers::{Server, Ssh},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) struct ExistingServer;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Args {
    /// Its address or DNS name.
    endpoint: Endpoint,
    /// How to log in.
    #[serde(default)]
    ssh: Ssh,
    /// The address by which other servers reach it, such as one on a private network. Default:
    /// the endpoint, or else the address at which SSH arrives.
    address: Option<Ipv4Addr>,
    /// Its name as a node. Default: its own host name.
    hostname: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Outputs {
    /// The server.
    server: Server,
}

impl Unit for ExistingServer {
    const META: Meta = Meta::new(
        "common.existing-server.v1",
        "Existing server",
        "Names a machine that SSH reaches, for a cluster to be made of. `lodestate terminal` opens a shell on it.",
    )
    .shown("Clusters", "server")
    .connects();
    type Args = Args;
    type Inputs = NoInputs;
    type Outputs = Outputs;

    fn run(cx: &mut Context<'_>, args: Args, _: NoInputs) -> Result<Outputs> {
        if args.endpoint.port.is_some() {
            let message = "a server's endpoint has no port: set `ssh.port` instead";
            return Err(Error::new(message).at("endpoint"));
        }
        let mut labels = args.hostname.iter().flat_map(|it| it.split('.'));
        if !labels.all(names::is_label) {
            let message = format!("this cannot be a node's name: {}", names::LABEL_RULE);
            return Err(Error::new(message).at("hostname"));
        }
        check(&args.ssh).map_err(|error| error.at("ssh"))?;
        let key = args.ssh.private_key.iter();
        key.for_each(|it| cx.conceal(it.expose()));
        let mut server = Server::new(cx.instance(), args.endpoint);
        server.address = args.address;
        server.hostname = args.hostname;
        server.ssh = args.ssh;
        Ok(Outputs { server })
    }
}

/// `ssh` puts these into the shell commands of `ProxyJump`, `ProxyCommand` and `Match exec`.
fn check(ssh: &Ssh) -> Result<()> {
    for (field, value) in [
        ("user", &ssh.user),
        ("host", &ssh.host),
        ("jump", &ssh.jump),
    ] {
        let Some(value) = value else { continue };
        let is_plain = |it: char| it.is_alphanumeric() || "-_.:@,[]".contains(it);
        let starts_well = |part: &str| !part.is_empty() && !part.starts_with('-');
        if !value.chars().all(is_plain) || !value.split([',', '@']).all(starts_well) {
            return Err(Error::new(format!("`{value}` cannot be a {field} for ssh")).at(field));
        }
    }
    let is_key = |text: &String| {
        let mut words = text.split_whitespace();
        words.nth(1).is_some_and(|it| it.starts_with("AAAA"))
    };
    if !ssh.host_key.iter().all(is_key) {
        let message = "write the key's type and the key, as in /etc/ssh/ssh_host_ed25519_key.pub on the server";
        return Err(Error::new(message).at("hostKey"));
    }
    Ok(())
}
