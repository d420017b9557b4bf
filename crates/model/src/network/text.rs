//! Endpoints as text.

use std::{fmt, net::Ipv6Addr, str::FromStr};

use super::{Endpoint, Host, HostType, Protocol};
use crate::{Error, Result};

fn default_port(scheme: &str) -> Option<u16> {
    Some(match scheme {
        "ftp" => 21,
        "ssh" | "sftp" => 22,
        "smtp" => 25,
        "dns" => 53,
        "http" | "ws" => 80,
        "ldap" => 389,
        "https" | "wss" => 443,
        "ldaps" => 636,
        "mqtt" => 1883,
        "mysql" => 3306,
        "nats" => 4222,
        "postgres" | "postgresql" => 5432,
        "amqps" => 5671,
        "amqp" => 5672,
        "redis" | "rediss" => 6379,
        "mongodb" => 27017,
        _ => return None,
    })
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let (scheme, rest) = text
            .split_once("://")
            .map_or((None, text), |(a, b)| (Some(a), b));
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        if authority.contains('@') {
            // The text is left out of the message, since it may hold a password.
            return Err(Error::new(
                "an endpoint cannot hold a user name or password: remove the `...@`",
            ));
        }
        parse(scheme, authority, path)
            .map_err(|why| Error::new(format!("bad endpoint `{text}`: {why}")))
    }
}

fn parse(scheme: Option<&str>, authority: &str, path: &str) -> Result<Endpoint> {
    let (host, port) = host_and_port(authority)?;
    let mut endpoint = Endpoint {
        port,
        ..Endpoint::new(host)
    };
    if let Some(scheme) = scheme.map(str::to_ascii_lowercase) {
        (endpoint.app_protocol, endpoint.protocol) = protocols(&scheme)?;
        endpoint.port = port.or_else(|| default_port(endpoint.app_protocol.as_deref()?));
        if endpoint.port.is_none() {
            return Err(Error::new(format!(
                "`{scheme}` has no default port, so add one"
            )));
        }
    }
    if !path.is_empty() {
        if endpoint.app_protocol.is_none() {
            return Err(Error::new(
                "a path needs a scheme such as `https://`, and a subnet is not a host",
            ));
        }
        endpoint.path = Some(if path.starts_with('/') {
            path.to_owned()
        } else {
            format!("/{path}")
        });
    }
    Ok(endpoint)
}

/// Reads `udp`, `https`, or both at once as in `dns+udp`.
fn protocols(scheme: &str) -> Result<(Option<String>, Protocol)> {
    let valid = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
        && scheme
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "+-.".contains(letter));
    if !valid {
        return Err(Error::new(format!("`{scheme}` is not a scheme")));
    }
    let (application, last) = scheme
        .rsplit_once('+')
        .map_or((None, scheme), |(a, b)| (Some(a), b));
    let known = [Protocol::Tcp, Protocol::Udp, Protocol::Sctp];
    Ok(
        match known
            .into_iter()
            .find(|protocol| protocol.native().eq_ignore_ascii_case(last))
        {
            Some(protocol) => (application.map(str::to_owned), protocol),
            None => (Some(scheme.to_owned()), Protocol::Tcp),
        },
    )
}

fn host_and_port(authority: &str) -> Result<(Host, Option<u16>)> {
    if let Ok(address) = authority.parse() {
        return Ok((Host::Address(address), None));
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let host = match host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        Some(inner) => match inner.parse::<Ipv6Addr>() {
            Ok(address) => Host::Address(address.into()),
            Err(_) => return Err(Error::new(format!("`{inner}` is not an IPv6 address"))),
        },
        None if host.contains(':') => {
            return Err(Error::new(
                "an IPv6 address with a port is written like `[::1]:80`",
            ));
        }
        None => host.parse()?,
    };
    let number = |port: &str| match port.parse() {
        Ok(number @ 1..) if !port.starts_with('+') => Ok(number),
        _ => Err(Error::new(format!(
            "`{port}` is not a port from 1 to 65535"
        ))),
    };
    Ok((host, port.map(number).transpose()?))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(port) = self.port else {
            return self.host.fmt(formatter);
        };
        let application = self.app_protocol.as_deref();
        match (application, self.protocol) {
            (None, Protocol::Tcp) => {}
            (None, protocol) => write!(formatter, "{protocol}://")?,
            (Some(application), Protocol::Tcp) => write!(formatter, "{application}://")?,
            (Some(application), protocol) => write!(formatter, "{application}+{protocol}://")?,
        }
        match self.host.host_type() {
            HostType::Ipv6 => write!(formatter, "[{}]", self.host)?,
            HostType::Ipv4 | HostType::Hostname => write!(formatter, "{}", self.host)?,
        }
        if application.and_then(default_port) != Some(port) {
            write!(formatter, ":{port}")?;
        }
        formatter.write_str(application.and(self.path.as_deref()).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use proptest::{option, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn every_text_form_is_read() {
        let cases = [
            (
                "cafe",
                json!({"type": "hostname", "host": "cafe", "visibility": "public"}),
            ),
            (
                "DB.:5432",
                json!({"type": "hostname", "host": "db", "port": 5432, "protocol": "tcp"}),
            ),
            (
                "0:0::1",
                json!({"type": "ipv6", "host": "::1", "port": null, "visibility": "external"}),
            ),
            ("[::1]:80", json!({"host": "::1", "port": 80})),
            (
                "udp://8.8.8.8:53",
                json!({"type": "ipv4", "protocol": "udp", "appProtocol": null}),
            ),
            (
                "https://a.test/x?y",
                json!({"port": 443, "appProtocol": "https", "path": "/x?y"}),
            ),
            (
                "postgres://[fd00::1]",
                json!({"port": 5432, "path": null, "visibility": "external"}),
            ),
        ];
        for (text, expected) in cases {
            let endpoint = json!(serde_json::from_value::<Endpoint>(json!(text)).unwrap());
            for (field, value) in expected.as_object().unwrap() {
                assert_eq!(&endpoint[field], value, "{field} of {text}");
            }
        }
    }

    #[test]
    fn bad_text_is_refused_with_its_reason() {
        let cases = [
            ("", "neither a host name"),
            ("10.0.0.256", "neither a host name"),
            ("a b", "neither a host name"),
            ("host:0", "not a port"),
            ("host:65536", "not a port"),
            ("udp://host", "no default port"),
            ("10.0.0.0/8", "a subnet is not a host"),
            ("[host]:80", "not an IPv6 address"),
            ("https://me:hunter2@host", "user name or password"),
        ];
        for (text, reason) in cases {
            let message = text.parse::<Endpoint>().unwrap_err().to_string();
            assert!(
                message.contains(reason) && !message.contains("hunter2"),
                "{text}: {message}"
            );
        }
    }

    fn endpoints() -> impl Strategy<Value = Endpoint> {
        let name =
            "([a-z0-9]{1,6}(-[a-z0-9]{1,3})?\\.){0,3}[a-f][a-z0-9]{0,5}".prop_map(Host::Name);
        let host = prop_oneof![name, any::<IpAddr>().prop_map(Host::Address)];
        let port = prop_oneof![Just(80), Just(443), 1..=u16::MAX];
        let protocol = select(vec![Protocol::Tcp, Protocol::Udp, Protocol::Sctp]);
        let scheme = select(vec!["http", "https", "grpc", "git+ssh"]);
        let application = option::of((scheme, option::of("/[a-zA-Z0-9/:@?=%.]{0,12}")));
        (host, option::of((port, protocol, application))).prop_map(|(host, level4)| {
            let mut endpoint = Endpoint::new(host);
            if let Some((port, protocol, application)) = level4 {
                (endpoint.port, endpoint.protocol) = (Some(port), protocol);
                if let Some((scheme, path)) = application {
                    (endpoint.app_protocol, endpoint.path) = (Some(scheme.to_owned()), path);
                }
            }
            endpoint
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::with_cases(1000)
        })]

        #[test]
        fn endpoints_survive_text_and_json(endpoint in endpoints()) {
            prop_assert_eq!(&endpoint.to_string().parse::<Endpoint>().unwrap(), &endpoint);
            prop_assert_eq!(serde_json::from_value::<Endpoint>(json!(endpoint)).unwrap(), endpoint);
        }

        #[test]
        fn whatever_is_read_is_printed_to_the_same_effect(text in "(udp://|https://)?[a-c0-9:./\\[\\]é?+]{0,12}") {
            if let Ok(endpoint) = text.parse::<Endpoint>() {
                prop_assert_eq!(endpoint.to_string().parse::<Endpoint>().unwrap(), endpoint);
            }
        }
    }
}
