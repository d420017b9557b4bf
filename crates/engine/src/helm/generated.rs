//! One text that a chart makes at random: what it becomes, given what it was.

use std::{collections::BTreeSet, ops::Range};

use lodestate_model::{Key, names};
use serde::{Deserialize, Serialize};

use super::{
    leaves,
    probe::{RANDOM, SALTED},
    splice,
};
use crate::kube::fields::Path;

/// A place in a render that holds a password or key which the chart has made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Generated {
    /// As the manifest names it: with no cluster, and perhaps no namespace.
    pub object: Key,
    pub path: Path,
    /// How many random parts it has.
    #[serde(default)]
    pub parts: usize,
    /// What it was made of; none if the probe could not tell.
    #[serde(default)]
    pub recipe: Option<Recipe>,
}

/// Digests of a text as the probe has it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Recipe {
    /// Of the chart. Another may make the same password in another way.
    chart: String,
    whole: String,
    /// Of the lines with salted hashes.
    salted: String,
}

impl Generated {
    pub(super) fn at(object: Key, path: Path) -> Self {
        Self {
            object,
            path,
            parts: 0,
            recipe: None,
        }
    }

    /// Such as ``` `password` of Secret db ```.
    pub(super) fn title(&self) -> String {
        format!("`{}` of {}", leaves::name(&self.path), self.object)
    }
}

/// One random text in its renders.
pub(super) struct Text<'a> {
    pub fresh: &'a str,
    /// Where that differs from a second render.
    pub parts: Vec<Range<usize>>,
    /// The same text in the probe, if that has come out alike twice.
    pub probe: Option<&'a str>,
}

/// What a random text becomes.
#[derive(Default)]
pub(super) struct Kept {
    pub text: String,
    /// Each fresh random part that gives way, with the old one that stands in its place.
    pub swaps: Vec<(String, String)>,
    /// Whether an old random part goes, since it cannot be told from a setting that changes.
    pub is_lost: bool,
}

impl Text<'_> {
    pub(super) fn recipe(&self, chart: &str) -> Option<Recipe> {
        let probe = self.probe?;
        Some(Recipe {
            chart: chart.to_owned(),
            whole: names::digest(&probe.into()),
            salted: names::digest(&salted_lines(probe).collect()),
        })
    }

    /// Whether it has a certificate for other names, or another lifetime, than the one in `old`.
    pub(super) fn certifies_otherwise(&self, old: &str) -> bool {
        let before = certified(old);
        let now = certified(self.fresh);
        !before.is_empty() && !now.is_empty() && before != now
    }

    /// The fresh text with the random parts of `old`. `earlier` is the same place in the
    /// last render. Certificates and their keys are left fresh if it `renews_pem`.
    pub(super) fn keep(
        &self,
        old: &str,
        earlier: Option<&Generated>,
        chart: &str,
        renews_pem: bool,
    ) -> Kept {
        let recipes = self
            .recipe(chart)
            .zip(earlier.and_then(|it| it.recipe.as_ref()));
        let is_same = |part: fn(&Recipe) -> &String| {
            recipes
                .as_ref()
                .is_some_and(|(now, was)| part(now) == part(was))
        };
        let has_same_settings = is_same(|it| &it.whole);
        // Salting the same setting anew loses nothing. A hash of a random password must
        // stay with that password.
        let salts_settings = self.probe.is_some_and(|probe| {
            probe.contains(SALTED) && !salted_lines(probe).any(|line| line.contains(RANDOM))
        });
        let renews_salted = salts_settings && !is_same(|it| &it.salted);
        let is_only_salted = salts_settings && !self.probe.is_some_and(|it| it.contains(RANDOM));
        let is_renewed = |part: &Range<usize>| {
            if self.fresh[part.clone()].starts_with("-----") {
                renews_pem
            } else {
                renews_salted
                    && (is_only_salted || ends_in_bcrypt_prefix(&self.fresh[..part.start]))
            }
        };
        let renews = self.parts.iter().any(is_renewed);

        let mut kept = Kept {
            text: self.fresh.to_owned(),
            ..Kept::default()
        };
        let counterparts = splice::counterparts(self.fresh, &self.parts, old);
        let mut accounted_for = 0;
        for (part, counterpart) in self.parts.iter().zip(counterparts).rev() {
            accounted_for += usize::from(is_renewed(part) || counterpart.is_some());
            if let Some(counterpart) = counterpart.filter(|_| !is_renewed(part)) {
                kept.text.replace_range(part.clone(), counterpart);
                kept.swaps
                    .push((self.fresh[part.clone()].to_owned(), counterpart.to_owned()));
            }
        }
        let had = earlier.map_or(self.parts.len(), |it| it.parts.min(self.parts.len()));
        kept.is_lost = accounted_for < had;
        if !renews && (has_same_settings || self.is_all_random()) {
            kept.text = old.to_owned();
            kept.swaps
                .insert(0, (self.fresh.to_owned(), old.to_owned()));
            kept.is_lost = false;
        }
        // A setting has changed and left no trace, so it is inside a random part.
        if !renews && kept.text == old && is_same(|it| &it.chart) && !has_same_settings {
            return Kept {
                text: self.fresh.to_owned(),
                swaps: Vec::new(),
                is_lost: true,
            };
        }
        kept
    }

    /// Whether nothing but punctuation, such as base64's padding, stands around its one part.
    fn is_all_random(&self) -> bool {
        let [part] = &self.parts[..] else {
            return false;
        };
        let around = [&self.fresh[..part.start], &self.fresh[part.end..]];
        !around.concat().contains(char::is_alphanumeric)
    }
}

fn salted_lines(probe: &str) -> impl Iterator<Item = &str> {
    probe.lines().filter(|line| line.contains(SALTED))
}

/// Whether `text` ends as a bcrypt hash starts, such as in `$2a$10$`.
fn ends_in_bcrypt_prefix(text: &str) -> bool {
    let text = text.trim_end_matches(['.', '/']);
    matches!(text.as_bytes(), [.., b'$', b'2', _, b'$', _, _, b'$'])
}

/// The subject, the alternative names and the lifetime in days of each certificate in `text`.
fn certified(text: &str) -> Vec<(String, BTreeSet<String>, i64)> {
    let names = |block: Range<usize>| {
        let lines: Vec<_> = text[block].lines().map(str::trim).collect();
        let (_, pem) = x509_parser::pem::parse_x509_pem(lines.join("\n").as_bytes()).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let extension = certificate.subject_alternative_name().ok()?;
        let others = extension.iter().flat_map(|it| &it.value.general_names);
        let validity = certificate.validity();
        Some((
            certificate.subject().to_string(),
            others.map(ToString::to_string).collect(),
            (validity.not_after.timestamp() - validity.not_before.timestamp() + 43_200) / 86_400,
        ))
    };
    splice::pem_blocks(text)
        .into_iter()
        .filter_map(names)
        .collect()
}
