//! Kubernetes' quantities, such as `10Gi` and `250m`.

use serde_json::Value;

use crate::{Error, Result, json};

const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// The amount that `text` stands for, if it is a quantity.
pub fn parse(text: &str) -> Option<f64> {
    let number = text.trim_end_matches(char::is_alphabetic);
    let decimal = DECIMAL
        .into_iter()
        .zip(-3..)
        .map(|(suffix, power)| (suffix, 1000_f64.powi(power)));
    let binary = BINARY
        .into_iter()
        .zip(1..)
        .map(|(suffix, power)| (suffix, 1024_f64.powi(power)));
    let (_, factor) = decimal
        .chain(binary)
        .find(|(suffix, _)| *suffix == &text[number.len()..])?;
    Some(number.parse::<f64>().ok()? * factor)
}

/// What is wrong with `text` as the quantity of the `resource` with this name, if
/// Kubernetes would accept it and nobody can mean it.
pub fn slip(resource: &str, text: &str) -> Option<String> {
    let amount = parse(text).filter(|amount| *amount > 0.0)?;
    let number = text.trim_end_matches(char::is_alphabetic);
    let suffix = &text[number.len()..];
    let name = resource.rsplit('.').next()?;
    let is_bytes = matches!(
        name,
        "memory" | "storage" | "ephemeral-storage" | "sizeLimit"
    ) || name.starts_with("hugepages-");
    let (meaning, advice) = match suffix {
        // The server itself writes 1.2Gi as 1288490188800m.
        "m" | "u" | "n" if is_bytes && amount < 1e6 => (format!("{amount} bytes"), "Mi"),
        "" if name == "memory" && amount < 1e5 => (format!("{amount} bytes"), "Mi"),
        _ if name == "cpu" && suffix.starts_with(char::is_uppercase) => {
            (format!("{amount} cores"), "m")
        }
        _ => return None,
    };
    Some(format!(
        "`{resource}: {text}` means {meaning}: write it like `{number}{advice}`"
    ))
}

/// Fails at the first [`slip`] among the `requests` and `limits` in a manifest or in a
/// chart's values.
pub fn refuse_slips(value: &Value) -> Result<()> {
    for (index, item) in json::items(value).iter().enumerate() {
        refuse_slips(item).map_err(|error| error.at(&index.to_string()))?;
    }
    for (key, field) in json::entries(value) {
        let amounts = json::entries(field).filter(|_| key == "requests" || key == "limits");
        // A chart's `limits` may be its own settings, where a plain number has any unit.
        for (resource, amount) in
            amounts.filter(|(_, it)| json::text(it).ends_with(char::is_alphabetic))
        {
            if let Some(slip) = slip(resource, json::text(amount)) {
                return Err(Error::new(slip).at(resource).at(key));
            }
        }
        refuse_slips(field).map_err(|error| error.at(key))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_that_nobody_means_is_a_slip() {
        assert_eq!(
            slip("memory", "512m").unwrap(),
            "`memory: 512m` means 0.512 bytes: write it like `512Mi`"
        );
        for (resource, text) in [
            ("memory", "512"),
            ("cpu", "500M"),
            ("requests.storage", "5m"),
        ] {
            assert!(slip(resource, text).is_some(), "{resource}: {text}");
        }
        let meant = [
            ("memory", "1288490188800m"),
            ("memory", "134217728"),
            ("memory", "0"),
            ("cpu", "500m"),
            ("averageValue", "500m"),
        ];
        assert_eq!(
            meant.map(|(resource, text)| slip(resource, text)),
            [const { None }; 5]
        );
    }

    #[test]
    fn suffixes_scale_the_number() {
        let amounts = ["2", "1e3", "1.5k", "1.5Ki", "1Gi", "1E", "250m"].map(parse);
        assert_eq!(
            amounts,
            [2.0, 1e3, 1500.0, 1536.0, 1_073_741_824.0, 1e18, 0.25].map(Some)
        );
    }

    #[test]
    fn other_spellings_are_not_quantities() {
        assert_eq!(
            ["", "Gi", "1GB", "1K", "1gi", "1 Gi", "inf"].map(parse),
            [None; 7]
        );
    }
}
