//! `lodestate ui`: its server over plain HTTP, and its page in a real browser.

pub(crate) mod browser;
mod live;
mod server;

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use lodestate_testkit::{Project, Running, eventually, skip};
use serde_json::{Value, json};
use tungstenite::{HandshakeError, WebSocket, client::IntoClientRequest, http::HeaderName};

const CLUSTER: &str = "
name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

type Headers<'a> = [(&'a str, &'a str)];

struct Ui {
    process: Running,
    url: String,
    host: String,
    token: String,
}

impl Ui {
    fn start(project: &Project) -> Option<Self> {
        let mut process = project.spawn(&["ui", "--no-open", "--port", "0"]);
        eventually("the designer's address", || {
            process.has_exited() || process.output().contains("Ctrl-C")
        });
        let output = process.output();
        if output.contains("built without the designer") {
            return skip("the binary was built without the web app");
        }
        let url = output.says("http://127.0.0.1:").stdout.trim().to_owned();
        let (host, token) = url["http://".len()..].split_once("/#token=").unwrap();
        Some(Self {
            process,
            host: host.to_owned(),
            token: token.to_owned(),
            url,
        })
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.host).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(180)))
            .unwrap();
        stream
    }

    /// Sends a request with no `Host` or `Origin` but those in `headers`, which a client
    /// library would not.
    fn send(&self, line: &str, headers: &Headers<'_>, body: &str) -> Reply {
        let headers: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let framing = format!("Connection: close\r\nContent-Length: {}\r\n", body.len());
        let mut stream = self.connect();
        stream
            .write_all(format!("{line} HTTP/1.1\r\n{headers}{framing}\r\n{body}").as_bytes())
            .unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn status(&self, line: &str, headers: &Headers<'_>) -> u16 {
        self.send(line, headers, "").status
    }

    /// Opens a WebSocket, or returns the status of the refusal. `headers` replace the client's own.
    fn socket(&self, path: &str, headers: &Headers<'_>) -> Result<WebSocket<TcpStream>, u16> {
        let mut request = format!("ws://{}/api/{path}", self.host)
            .into_client_request()
            .unwrap();
        for (name, value) in headers {
            request
                .headers_mut()
                .insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        match tungstenite::client(request, self.connect()) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply))) => {
                Err(reply.status().as_u16())
            }
            Err(error) => panic!("{path}: {error}"),
        }
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let bearer = format!("Bearer {}", self.token);
        let headers = [
            ("Host", &*self.host),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
        ];
        let reply = self.send(&format!("POST /api/{path}"), &headers, &body.to_string());
        (
            reply.status,
            serde_json::from_str(&reply.body).unwrap_or_default(),
        )
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.post(path, body);
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn events(&self) -> Events {
        let socket = self
            .socket(&format!("events?token={}", self.token), &[])
            .unwrap();
        Events {
            socket,
            state: json!({}),
            received: String::new(),
        }
    }
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// The state that a page would hold, made of the messages so far.
struct Events {
    socket: WebSocket<TcpStream>,
    state: Value,
    received: String,
}

impl Events {
    fn until(&mut self, done: impl Fn(&Value) -> bool) -> Value {
        while !done(&self.state) {
            assert_ne!(
                self.state["run"]["phase"], "failed",
                "{}",
                self.state["run"]
            );
            let message: Value =
                serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            self.received += &message.to_string();
            self.state
                .as_object_mut()
                .unwrap()
                .extend(message.as_object().unwrap().clone());
        }
        self.state.clone()
    }

    fn plan(&mut self, ui: &Ui) -> Value {
        let last = self.state["plan"]["id"].as_u64();
        ui.ask("plan", json!({"destroy": false}));
        self.until(|state| {
            state["plan"]["id"].as_u64() > last && state["run"]["phase"] == "planned"
        })["plan"]
            .take()
    }
}
