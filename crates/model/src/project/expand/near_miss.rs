//! References in another tool's syntax, such as `${secrets.db}`. Left as they are, they
//! would be deployed as the password.

use std::borrow::Cow;

use super::{Expander, frame::Frame};
use crate::{
    project::{Diagnostic, reference::Reference},
    yaml::Span,
};

/// How each opens, how it closes, and the character before it that makes it plain text.
const SPELLINGS: [(&str, &str, char); 3] = [("${", "}", '$'), ("$(", ")", '$'), ("{{", "}}", '\\')];

impl Expander<'_> {
    /// `text`, which has no references, without its escapes. Reports what was meant as one.
    pub(super) fn plain_text<'t>(
        &mut self,
        text: &'t str,
        span: &Span,
        frame: &Frame,
    ) -> Cow<'t, str> {
        let mut escapes = Vec::new();
        for (start, _) in text.match_indices(['$', '{']) {
            let Some((mut reference, written, escape)) = look_alike(&text[start..]) else {
                continue;
            };
            // As Terraform writes `${var.a}`.
            let root = reference.root.as_str();
            if matches!(root, "var" | "secret") && frame.names.get(root).is_none() {
                reference.root.push('s');
            }
            if !self.is_declared(&reference, span, frame) {
                continue;
            }
            if text[..start].ends_with(escape) {
                escapes.push(start - 1);
                continue;
            }
            let problem = Diagnostic::new(format!(
                "`{written}` is no reference, and would be deployed as it is"
            ));
            let help = format!(
                "write `${{{{ {reference} }}}}`, or `{escape}{written}` for the text itself"
            );
            self.problems
                .report(problem.at(&span.narrow(written)).help(help));
        }
        let mut plain = Cow::Borrowed(text);
        for at in escapes.into_iter().rev() {
            plain.to_mut().remove(at);
        }
        plain
    }

    /// Other programs use these spellings too, so only what names a value of the project counts.
    fn is_declared(&self, reference: &Reference, span: &Span, frame: &Frame) -> bool {
        let Some(name) = reference.first_field() else {
            return false;
        };
        let given = frame.given.as_ref();
        match reference.root.as_str() {
            "secrets" if frame.has_own_secret(reference) => true,
            "vars" | "secrets" if span.seal().is_some() => false,
            "vars" => self.globals.vars.contains_key(name),
            "secrets" => self.globals.secrets.contains_key(name),
            "args" => given.is_some_and(|it| self.shapes[it.args_shape].field(name).is_some()),
            "inputs" => given.is_some_and(|it| it.inputs.field(name).is_some()),
            "each" => frame
                .each
                .as_ref()
                .is_some_and(|it| it.field(name).is_some()),
            instance => {
                let signature = frame
                    .names
                    .get(instance)
                    .and_then(|it| it.signature.as_ref());
                signature.is_some_and(|it| it.has_output(name))
            }
        }
    }
}

/// The path that `text` starts with in one of those spellings, all of that spelling, and
/// its escape.
fn look_alike(text: &str) -> Option<(Reference, &str, char)> {
    let (open, close, escape) = SPELLINGS
        .into_iter()
        .find(|(open, ..)| text.starts_with(open))?;
    // Go's templates write `{{- .vars.a -}}`.
    let path = text[open.len()..].trim_start_matches(['-', ' ', '.']);
    let (reference, rest) = Reference::parse_start(path.trim_start()).ok()?;
    let rest = rest.trim_start().trim_start_matches('-');
    // A default or a filter may follow, as in `${vars.a:-b}` or `{{ vars.a | quote }}`.
    let end = rest
        .find(close)
        .filter(|end| *end == 0 || rest.starts_with([':', '|']))?;
    Some((
        reference,
        &text[..text.len() - rest.len() + end + close.len()],
        escape,
    ))
}
