//! Names that anyone can read, in the inventory, in DNS or in a certificate. None may be
//! made from a secret.

use lodestate_model::{Evaluation, Mode, SecretScope};
use sha2::{Digest, Sha256};

use super::decoy::LONGEST_WORD;
use crate::error::{Error, Result};

/// Checks the names that a unit has declared. `decoy` is what it declares with decoys for
/// the short ones of its `secrets`.
pub(super) fn check(
    real: &Evaluation,
    decoy: Option<&Evaluation>,
    secrets: &SecretScope,
) -> Result<()> {
    // No name is longer than a host's, so that leaves out kubeconfigs and keys.
    let secrets: Vec<_> = secrets.texts().filter(|it| it.len() <= 253).collect();
    if secrets.is_empty() {
        return Ok(());
    }
    let with_decoys = decoy.map(names);
    for name in names(real) {
        let differs = with_decoys.as_ref().is_some_and(|all| !all.contains(&name));
        let (what, text) = &name;
        let is_in = |secret: &&str| {
            let hash = hex::encode(&Sha256::digest(secret)[..4]);
            (differs || secret.len() > LONGEST_WORD) && as_label(text).contains(&as_label(secret))
                || text.contains(&hash)
        };
        if secrets.iter().any(is_in) {
            return Err(Error::new(format!(
                "a secret stands in {what}, which anyone can read: use a var there instead"
            )));
        }
    }
    Ok(())
}

/// Each public name, with what it names.
fn names(evaluation: &Evaluation) -> Vec<(String, String)> {
    let hosts = evaluation.surface.urls.iter().filter_map(|url| {
        let host = url::Url::parse(url).ok()?.host_str()?.to_owned();
        Some(("a host name".to_owned(), host))
    });
    let expiries = evaluation.surface.expiries.iter();
    let certified = expiries.map(|it| ("a certificate's names".to_owned(), it.what.clone()));
    let recorded = evaluation.objects.iter().filter(|it| it.mode != Mode::Read);
    let objects = recorded.map(|object| {
        let key = object.key();
        let namespace = object.default_namespace.as_deref().unwrap_or_default();
        (
            format!("the name or namespace of a {}", key.kind),
            format!("{namespace} {} {}", key.namespace, key.name),
        )
    });
    hosts.chain(certified).chain(objects).collect()
}

/// Names are derived from other text by lowering its case and putting dashes for the rest.
fn as_label(text: &str) -> String {
    let is_other = |letter: char| !letter.is_alphanumeric();
    text.to_lowercase().replace(is_other, "-")
}
