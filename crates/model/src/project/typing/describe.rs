//! What a shape accepts, in the words of error messages.

use crate::{
    project::suggest,
    shape::{Choice, Form, Shape},
};

impl Shape {
    /// The values of its enums, as they would be written.
    pub(super) fn words(&self) -> Vec<String> {
        let values = self.forms().flat_map(|form| {
            if let Form::Enum(values) = form {
                &values[..]
            } else {
                &[]
            }
        });
        values
            .map(|value| {
                value
                    .as_str()
                    .map_or_else(|| value.to_string(), str::to_owned)
            })
            .collect()
    }

    /// What it accepts, such as "a whole number or text".
    pub(crate) fn describe(&self) -> String {
        if self.any {
            return "a value".to_owned();
        }
        let mut parts = Vec::new();
        for Choice { form, entity, .. } in &self.choices {
            let part = match (form, entity) {
                (Form::Object(_), Some(entity)) => format!("a `{}`", entity.id),
                (Form::Object(_), None) => "a map".to_owned(),
                (Form::List(_), _) => "a list".to_owned(),
                (Form::Bool, _) => "`true` or `false`".to_owned(),
                (Form::Number { whole: true, .. }, _) => "a whole number".to_owned(),
                (Form::Number { .. }, _) => "a number".to_owned(),
                (Form::Text, _) => "text".to_owned(),
                (Form::Path, _) => "a path".to_owned(),
                (Form::Quantity, _) => "a quantity such as `500m`, `2` or `512Mi`".to_owned(),
                (Form::Enum(_), _) => suggest::list(self.words().iter().map(String::as_str), "or"),
            };
            if !parts.contains(&part) {
                parts.push(part);
            }
        }
        if parts.is_empty() {
            "left out".to_owned()
        } else {
            parts.join(" or ")
        }
    }
}
