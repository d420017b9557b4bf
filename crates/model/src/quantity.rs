//! Kubernetes' quantities, such as `10Gi` and `250m`.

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

#[cfg(test)]
mod tests {
    use super::*;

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
