//! What a shared composite may not use. It goes by the file that something is written in, so
//! it holds for an arg's default too. Its paths are checked as they are typed.

use std::sync::Arc;

use super::{
    Expander,
    signature::{Definition, Signature},
};
use crate::{offers, project::Diagnostic, yaml::Span};

/// The units that act with this machine's kubeconfig, SSH keys or programs, or read secrets with those.
const USE_THIS_MACHINE: [&str; 4] = [
    offers::READER,
    "common.existing-server.v1",
    "k8s.existing-cluster.v1",
    "k8s.kubeadm-cluster.v1",
];

impl Expander<'_> {
    /// The signature of the type `id`, if that may be used at `span`.
    pub(super) fn usable_signature(&mut self, id: &str, span: &Span) -> Option<Arc<Signature>> {
        let signature = self.signature(id, span)?;
        let (reason, help) = match &signature.definition {
            _ if id == offers::WRITER => {
                let problem = Diagnostic::new(format!("there is no component `{id}`")).at(span);
                self.problems
                    .report(problem.help("write `outputs` at the top of the project"));
                return None;
            }
            _ if span.seal().is_none() => return Some(signature),
            Definition::Unit { .. } if USE_THIS_MACHINE.contains(&id) => (
                "acts with the credentials of whoever runs the project",
                "declare an input, and have the project wire an instance to it",
            ),
            Definition::Composite(composite) if composite.span.seal().is_none() => (
                "is the project's own, and sees its vars, secrets and files",
                "move that one to git too",
            ),
            _ => return Some(signature),
        };
        let message = format!("a shared composite cannot use `{id}`, which {reason}");
        self.problems
            .report(Diagnostic::new(message).help(help).at(span).about(["type"]));
        None
    }
}

/// The error for a reference to the project's `root`, such as `vars`.
pub(super) fn outside(root: &str) -> Diagnostic {
    let help = match root {
        "secrets" => "take it as an arg, or generate it under the composite's own `secrets`",
        _ => "take the value as an arg",
    };
    Diagnostic::new(format!(
        "a shared composite cannot read the project's `{root}`"
    ))
    .help(help)
}
