use std::{net::Ipv4Addr, sync::Arc};

use lodestate_engine::{Code, Forwarder};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    text::{self, Text},
};

/// Make an instance's ports reachable on 127.0.0.1, until Ctrl-C
///
/// Each connection goes to a pod that runs at that moment, so it lasts through a rollout.
#[derive(clap::Args)]
pub(crate) struct PortForward {
    /// A workload, a database server, a chart or a composite
    instance: String,

    /// A port of its Service or its pods [default: all of its Service]. LOCAL is the same number if that is
    /// free, and else any; 0 is any
    #[arg(value_name = "[LOCAL:]PORT", value_parser = mapping)]
    ports: Vec<(Option<u16>, u16)>,
}

fn mapping(text: &str) -> Result<(Option<u16>, u16), &'static str> {
    let read = || {
        let (local, remote) = match text.split_once(':') {
            Some(("", remote)) => (Some(0), remote),
            Some((local, remote)) => (Some(local.parse().ok()?), remote),
            None => (None, text),
        };
        Some((local, remote.parse().ok().filter(|it| *it != 0)?))
    };
    read().ok_or("write a port such as 5432, or two such as 15432:5432")
}

impl PortForward {
    pub(crate) async fn run(mut self, app: &Arc<App>) -> Result<Exit> {
        let forwarder = app
            .session(app.options())?
            .forwarder(&self.instance)
            .await?;
        if self.ports.is_empty() {
            self.ports
                .extend(forwarder.ports().into_iter().map(|it| (None, it)));
        }
        if self.ports.is_empty() {
            let message = format!(
                "`{}` has no Service with a TCP port: name a port of its pods",
                self.instance
            );
            return Err(Failure::of(Code::Usage, message));
        }
        let mut serving = JoinSet::new();
        let mut lines = Text::default();
        let mut forwards = Vec::new();
        for (local, port) in self.ports {
            let listener = listen(local, port).await?;
            let address = listener.local_addr().map_err(Failure::new)?;
            lines.line(
                text::PLAIN,
                format!("Forwarding {address} to {}:{port}", self.instance),
            );
            forwards.push(json!({"address": address, "port": port}));
            serving.spawn(serve(app.clone(), forwarder.clone(), listener, port));
        }
        app.output.result(json!({"forwards": forwards}), || lines);
        tokio::select! {
            () = app.interrupted() => Ok(Exit::Done),
            Some(Ok(error)) = serving.join_next() => Err(Failure::new(format!("cannot accept a connection: {error}"))),
        }
    }
}

async fn listen(local: Option<u16>, port: u16) -> Result<TcpListener> {
    let on = |number| TcpListener::bind((Ipv4Addr::LOCALHOST, number));
    let listener = match on(local.unwrap_or(port)).await {
        Err(_) if local.is_none() => on(0).await,
        listener => listener,
    };
    listener.map_err(|error| {
        Failure::of(
            Code::Usage,
            format!("cannot listen on port {}: {error}", local.unwrap_or(port)),
        )
    })
}

async fn serve(
    app: Arc<App>,
    forwarder: Arc<Forwarder>,
    listener: TcpListener,
    port: u16,
) -> std::io::Error {
    loop {
        let client = match listener.accept().await {
            Ok((client, _)) => client,
            Err(error) => return error,
        };
        let (app, forwarder) = (app.clone(), forwarder.clone());
        tokio::spawn(async move {
            if let Err(error) = forwarder.join(client, port).await {
                app.output.warn(&error.to_string());
            }
        });
    }
}
