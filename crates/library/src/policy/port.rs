//! The ports of a rule.

use lodestate_model::{Error, Result, network::Protocol};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::NameOrNumber;

/// A port: a number, a container port's name, a range such as `8000-8099`, or one of
/// these with a protocol.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum PolicyPort {
    /// The number of a TCP port.
    Number(u16),
    /// The name of a TCP port, or a range of them.
    Text(String),
    /// A port or a range, with its protocol.
    #[serde(rename_all = "camelCase")]
    #[non_exhaustive]
    Fields {
        /// A number, a name, or a range such as `8000-8099`.
        port: Option<NameOrNumber>,
        /// The last port of a range that starts at `port`.
        end_port: Option<u16>,
        /// The first and the last port of a range.
        range: Option<Vec<u16>>,
        /// Default: `TCP`.
        protocol: Option<Protocol>,
    },
}

/// One port, or a range of numbered ones.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PortRange {
    /// The port, or the first of the range.
    pub port: NameOrNumber,
    /// The last of the range.
    pub end: Option<u16>,
    /// The protocol.
    pub protocol: Protocol,
}

impl PortRange {
    pub(super) fn single(port: NameOrNumber, protocol: Protocol) -> Self {
        Self {
            port,
            end: None,
            protocol,
        }
    }

    pub(super) fn covers(&self, port: &NameOrNumber, protocol: Protocol) -> bool {
        self.protocol == protocol
            && match (&self.port, self.end, port) {
                (NameOrNumber::Number(first), Some(last), NameOrNumber::Number(port)) => {
                    (*first..=last).contains(port)
                }
                (own, _, port) => own == port,
            }
    }
}

impl PolicyPort {
    pub(super) fn normalise(&self) -> Result<PortRange> {
        let (text, protocol) = match self {
            Self::Number(number) => (number.to_string(), None),
            Self::Text(text) => (text.clone(), None),
            Self::Fields {
                port,
                end_port,
                range,
                protocol,
            } => match (port, end_port, range.as_deref()) {
                (Some(port), None, None) => (port.to_string(), *protocol),
                (Some(NameOrNumber::Number(first)), Some(last), None)
                | (None, None, Some([first, last])) => (format!("{first}-{last}"), *protocol),
                _ => {
                    return Err(Error::new(
                        "give `port`, a numbered `port` with `endPort`, or `range: [first, last]`",
                    ));
                }
            },
        };
        let (port, end) = parse(&text).ok_or_else(|| {
            Error::new(format!(
                "`{text}` is not a port from 1 to 65535, a rising range of them, or a port's name"
            ))
        })?;
        Ok(PortRange {
            port,
            end,
            protocol: protocol.unwrap_or_default(),
        })
    }
}

fn parse(text: &str) -> Option<(NameOrNumber, Option<u16>)> {
    if text.contains(|letter: char| letter.is_ascii_lowercase()) {
        let valid = text.len() <= 15 && lodestate_model::names::is_label(text);
        return valid.then(|| (NameOrNumber::Name(text.to_owned()), None));
    }
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let (first, last): (u16, u16) = (first.parse().ok()?, last.parse().ok()?);
    (1..=last)
        .contains(&first)
        .then_some((NameOrNumber::Number(first), (last > first).then_some(last)))
}
