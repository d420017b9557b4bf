//! Signed exchanges with one name server.

use std::{io, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use hickory_proto::{
    op::{Message, OpCode, ResponseCode},
    rr::{
        Name, TSigner,
        rdata::tsig::{TsigAlgorithm, TsigError},
    },
};
use lodestate_model::{SecretText, Target};
use serde::Deserialize;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{Instant, timeout},
};
use tracing::Instrument;

use crate::{
    dns::connection::{backoff, settings},
    error::{Error, Result},
    retry::{self, Attempt, Retry},
};

const TIMEOUT: Duration = Duration::from_secs(8);
/// By how many seconds the clocks may differ, as RFC 8945 recommends.
const FUDGE: u16 = 300;

#[derive(Deserialize)]
struct Settings {
    /// `host:port`.
    server: String,
    tsig: Tsig,
}

#[derive(Deserialize)]
struct Tsig {
    name: String,
    algorithm: String,
    secret: SecretText,
}

pub(super) struct Server {
    address: String,
    signer: TSigner,
}

impl Server {
    pub(super) fn of(target: &Target) -> Result<Self> {
        let Settings { server, tsig } = settings(target)?;
        let key = BASE64_STANDARD.decode(tsig.secret.expose());
        let key = key.map_err(|_| Error::new("the TSIG secret is not base64"))?;
        let algorithm =
            TsigAlgorithm::from_name(Name::from_ascii(&tsig.algorithm).map_err(Error::new)?);
        // A signature covers the name in lower case, but PowerDNS checks it against the
        // name as it is sent.
        let name = Name::from_ascii(tsig.name.to_ascii_lowercase()).map_err(Error::new)?;
        Ok(Self {
            address: server,
            signer: TSigner::new(key, algorithm, name, FUDGE).map_err(Error::new)?,
        })
    }

    /// An error that names this server.
    pub(super) fn error(&self, what: impl std::fmt::Display) -> Error {
        Error::new(format!("DNS server {} {what}", self.address))
    }

    /// Sends a message and returns the reply, once its signature is verified.
    ///
    /// Queries are signed too: a server may choose its view by the key, and a forged
    /// answer could pass a foreign record off as ours.
    pub(super) async fn exchange(&self, mut message: Message) -> Result<Message> {
        let now = jiff::Timestamp::now().as_second().unsigned_abs();
        let verifier = message.finalize(&self.signer, now).map_err(Error::new)?;
        let request = message.to_vec().map_err(Error::new)?;
        let delivery = retry::request(backoff, || self.send_once(&request));
        let (bytes, reply) = delivery.instrument(self.span(&message)).await?;
        let key = self.signer.signer_name();
        match reply.signature().and_then(|signature| signature.data.error) {
            Some(TsigError::BadTime) => {
                return Err(
                    self.error("says that its clock and this machine's are over 5 minutes apart")
                );
            }
            Some(error) => {
                return Err(self.error(format!(
                    "does not accept the TSIG key `{key}` for this zone ({error:?}); check `tsig.name`, \
                     `tsig.algorithm`, `tsig.secret` and `zones`"
                )));
            }
            None => {}
        }
        if matches!(
            reply.response_code,
            ResponseCode::Refused | ResponseCode::NotAuth
        ) {
            return Err(self.error(format!(
                "refused the request ({}); it must serve the zone and let the key `{key}` update it, with \
                 this secret and algorithm",
                reply.response_code
            )));
        }
        match verifier.map(|mut verifier| verifier.verify(&bytes)) {
            Some(Ok(_)) => Ok(reply),
            _ => Err(self.error(format!(
                "sent a reply that is not signed with the key `{key}`"
            ))),
        }
    }

    /// The path is the name and type that a query asks for, or the zone of an update.
    fn span(&self, message: &Message) -> tracing::Span {
        tracing::debug_span!(
            "request",
            method = if message.op_code == OpCode::Update {
                "UPDATE"
            } else {
                "QUERY"
            },
            path = message.queries.first().map(|query| {
                format!(
                    "dns://{}/{}/{}",
                    self.address,
                    query.name(),
                    query.query_type()
                )
            }),
        )
    }

    /// Gives the reply as bytes too, since the signature is over those.
    async fn send_once(&self, request: &[u8]) -> Attempt<(Vec<u8>, Message), Error> {
        let began = Instant::now();
        let unanswered = |what: String, retry| Attempt {
            began,
            result: Err((self.error(&what), retry)),
            status: Err(what),
        };
        let bytes = match timeout(TIMEOUT, self.round_trip(request)).await {
            Ok(Ok(bytes)) => bytes,
            Ok(Err(error)) => {
                return unanswered(format!("cannot be reached over TCP: {error}"), Retry::Soon);
            }
            Err(_) => {
                return unanswered(
                    format!("did not answer over TCP within {} s", TIMEOUT.as_secs()),
                    Retry::Soon,
                );
            }
        };
        let reply = match Message::from_vec(&bytes) {
            Ok(reply) => reply,
            Err(error) => {
                return unanswered(format!("sent a malformed reply: {error}"), Retry::Never);
            }
        };
        let code = reply.response_code;
        let result = if code == ResponseCode::ServFail {
            Err((
                self.error("answered SERVFAIL; its log says why"),
                Retry::Soon,
            ))
        } else {
            Ok((bytes, reply))
        };
        Attempt {
            began,
            status: Ok(code.into()),
            result,
        }
    }

    async fn round_trip(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let length = u16::try_from(request.len()).map_err(io::Error::other)?;
        let mut stream = TcpStream::connect(&self.address).await?;
        stream
            .write_all(&[&length.to_be_bytes(), request].concat())
            .await?;
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_named_in_lower_case() {
        let tsig = serde_json::json!({"name": "Deploy_Key", "algorithm": "hmac-sha256", "secret": "c2VjcmV0"});
        let settings = serde_json::json!({"server": "ns.shop.test:53", "tsig": tsig}).to_string();
        let server = Server::of(&Target::new(
            "rfc2136",
            "id",
            "dns",
            SecretText::new(settings),
        ))
        .unwrap();
        assert_eq!(server.signer.signer_name().to_ascii(), "deploy_key.");
    }
}
