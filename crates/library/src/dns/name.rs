//! Names in the DNS, and the zones that they lie in.

use std::{fmt, str::FromStr};

use lodestate_model::{Error, Result, names, network::Host};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A host name such as `shop.example.com`, or a wildcard such as `*.example.com`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct DnsName(String);

impl DnsName {
    /// Its text: in lower case, with no final dot.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it starts with `*.`.
    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with("*.")
    }

    /// Whether it is `zone`, or ends in all of that zone's labels.
    pub fn is_in(&self, zone: &Self) -> bool {
        let zone = zone.0.trim_start_matches("*.");
        self.0
            .strip_suffix(zone)
            .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    /// Whether a certificate for this name is valid for `other`. A wildcard stands for one label.
    pub fn covers(&self, other: &Self) -> bool {
        let parent = other.0.split_once('.').map(|(_, parent)| parent);
        self == other || (self.is_wildcard() && self.0.strip_prefix("*.") == parent)
    }

    /// The host that it names; none for a wildcard.
    pub fn host(&self) -> Option<Host> {
        (!self.is_wildcard()).then(|| Host::Name(self.0.clone()))
    }
}

impl FromStr for DnsName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        let plain = name.strip_prefix("*.").unwrap_or(&name);
        if name.len() <= 253
            && plain
                .split('.')
                .all(|label| names::is_label(&label.replace('_', "x")))
            && matches!(plain.parse(), Ok(Host::Name(_)))
        {
            return Ok(Self(name));
        }
        let advice = if text.is_ascii() {
            "write it like `shop.example.com` or `*.example.com`, with no scheme, port or path"
        } else {
            "write it in its ASCII form, which starts with `xn--`"
        };
        Err(Error::new(format!("`{text}` is not a DNS name: {advice}")))
    }
}

impl TryFrom<String> for DnsName {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<DnsName> for String {
    fn from(name: DnsName) -> Self {
        name.0
    }
}

impl fmt::Display for DnsName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// The candidates that have the longest zone around `name`, each with that zone. One that
/// lists no zones takes any name, but only if no other has a zone for it.
pub(crate) fn by_longest_zone<'a, T>(
    candidates: impl IntoIterator<Item = &'a T>,
    zones: impl Fn(&T) -> &[DnsName],
    name: &DnsName,
) -> Vec<(&'a T, Option<&'a DnsName>)> {
    let length = |zone: Option<&DnsName>| zone.map(|zone| zone.0.len());
    let matched = |candidate: &'a T| match zones(candidate) {
        [] => Some((candidate, None)),
        zones => {
            let longest = zones
                .iter()
                .filter(|zone| name.is_in(zone))
                .max_by_key(|zone| zone.0.len());
            longest.map(|zone| (candidate, Some(zone)))
        }
    };
    let mut found: Vec<_> = candidates.into_iter().filter_map(matched).collect();
    let longest = found.iter().map(|(_, zone)| length(*zone)).max();
    found.retain(|(_, zone)| Some(length(*zone)) == longest);
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> DnsName {
        text.parse().unwrap()
    }

    #[test]
    fn names_are_normalised_and_other_text_is_refused() {
        assert_eq!(name("Shop.Example.COM.").as_str(), "shop.example.com");
        let long = "a.".repeat(130) + "test";
        for bad in [
            "",
            "*",
            "a..test",
            "a.*.test",
            "10.0.0.1",
            "https://a.test",
            "a.test:80",
            "a`b.test",
            &long,
        ] {
            assert!(bad.parse::<DnsName>().is_err(), "{bad}");
        }
        assert!(
            "bücher.test"
                .parse::<DnsName>()
                .unwrap_err()
                .to_string()
                .contains("xn--")
        );
    }

    #[test]
    fn a_wildcard_covers_exactly_one_label() {
        let wildcard = name("*.shop.test");
        assert!(wildcard.covers(&name("a.shop.test")) && wildcard.covers(&wildcard));
        assert!(!wildcard.covers(&name("shop.test")) && !wildcard.covers(&name("a.b.shop.test")));
        assert!(!name("test").covers(&name("localhost")));
    }

    #[test]
    fn zones_match_on_whole_labels_and_the_longest_wins() {
        let candidates = [
            vec![],
            vec![name("shop.test")],
            vec![name("eu.shop.test"), name("test")],
        ];
        let zone = |host| {
            by_longest_zone(&candidates, Vec::as_slice, &name(host))[0]
                .1
                .map(DnsName::as_str)
        };
        assert_eq!(zone("a.eu.shop.test"), Some("eu.shop.test"));
        assert_eq!(zone("shop.test"), Some("shop.test"));
        assert_eq!(zone("workshop.test"), Some("test"));
        assert_eq!(zone("shop.example"), None);
    }
}
