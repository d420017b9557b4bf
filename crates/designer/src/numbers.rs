//! Numbers on their way to JavaScript, which has only one kind of them.

use serde_json::Value;

const LARGEST_EXACT: u128 = (1 << 53) - 1;

/// Turns into text each number that the page would print otherwise, such as `1.0` or an id of 19 digits.
pub(crate) fn keep_exact(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(keep_exact),
        Value::Object(fields) => fields.values_mut().for_each(keep_exact),
        Value::Number(number) => {
            let is_exact = match number.as_i128() {
                Some(whole) => whole.unsigned_abs() <= LARGEST_EXACT,
                None => number
                    .as_f64()
                    .is_some_and(|it| it.to_string() == number.to_string()),
            };
            if !is_exact {
                *value = number.to_string().into();
            }
        }
        _ => {}
    }
}
