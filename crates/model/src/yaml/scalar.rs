//! What a scalar means where no schema says: the rules of go-yaml, which kubectl and Helm use.

use std::sync::Arc;

use serde_json::{Number, Value};

/// A scalar as it was written.
#[derive(Clone, Debug)]
pub(crate) struct Scalar {
    pub text: Arc<str>,
    /// Whether it may mean something other than its text, as it may without quotes.
    pub plain: bool,
    /// Whether it is a var's, and no schema has said yet what it means.
    pub is_var: bool,
    /// Whether it is [`Self::missing`].
    pub(crate) is_missing: bool,
}

impl Scalar {
    pub(crate) fn plain(text: &str) -> Self {
        Self {
            text: text.into(),
            plain: true,
            is_var: false,
            is_missing: false,
        }
    }

    /// The null of something that is not there, which nobody has written.
    pub(crate) fn missing() -> Self {
        Self {
            is_missing: true,
            ..Self::plain("null")
        }
    }

    pub(crate) fn quoted(text: &str) -> Self {
        Self {
            text: text.into(),
            plain: false,
            is_var: false,
            is_missing: false,
        }
    }

    pub(crate) fn is_null(&self) -> bool {
        self.plain && matches!(&*self.text, "" | "~" | "null" | "Null" | "NULL")
    }

    /// The boolean that its text spells, quoted or not.
    pub(crate) fn boolean(&self) -> Option<bool> {
        match &*self.text {
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
                Some(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False"
            | "FALSE" => Some(false),
            _ => None,
        }
    }

    /// The number that its text spells, quoted or not.
    pub(crate) fn number(&self) -> Option<Number> {
        if !self
            .text
            .starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.'))
        {
            return None;
        }
        let text = self.text.replace('_', "");
        integer(&text).or_else(|| float(&text))
    }

    /// What it means where no schema says. A var is often a tag or a version, so it is
    /// read as by `helm --set`: `1.10`, `007` and `NO` are text.
    pub(crate) fn to_value(&self) -> Value {
        match self.to_yaml_value() {
            Value::Bool(_) | Value::Number(_) if self.is_var => match self.to_lossless_value() {
                Value::Number(number) if !number.is_i64() => Value::from(&*self.text),
                value => value,
            },
            value => value,
        }
    }

    /// What it means in a YAML file.
    pub(crate) fn to_yaml_value(&self) -> Value {
        if self.is_null() {
            return Value::Null;
        }
        if self.plain {
            if let Some(boolean) = self.boolean() {
                return boolean.into();
            }
            if let Some(number) = self.number() {
                return number.into();
            }
        }
        Value::from(&*self.text)
    }

    /// Like [`Self::to_yaml_value`], but a boolean or a number that JSON would spell
    /// differently stays text.
    ///
    /// A schema may call for text where `NO` or `1.10` stands, and then the spelling is the value.
    pub(super) fn to_lossless_value(&self) -> Value {
        match self.to_yaml_value() {
            Value::Bool(boolean) if !self.text.eq_ignore_ascii_case(&boolean.to_string()) => {
                Value::from(&*self.text)
            }
            Value::Number(_) => match self.text.parse::<Number>() {
                Ok(number) if number.to_string() == *self.text => number.into(),
                _ => Value::from(&*self.text),
            },
            value => value,
        }
    }

    /// What it becomes as the key of a JSON object: `yes` is `"true"`.
    pub(crate) fn to_key(&self) -> String {
        match self.to_value() {
            Value::String(text) => text,
            other => other.to_string(),
        }
    }
}

fn integer(text: &str) -> Option<Number> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    Number::from_i128(if text.starts_with('-') {
        -i128::from(size)
    } else {
        size.into()
    })
}

fn float(text: &str) -> Option<Number> {
    const EXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
    let number: f64 = text.parse().ok()?;
    // Go writes a whole float without a fraction, so `replicas: 1.0` reaches the server
    // as an integer.
    if number.fract() == 0.0 && number.abs() < EXACT {
        return Some((number as i64).into());
    }
    Number::from_f64(number)
}
