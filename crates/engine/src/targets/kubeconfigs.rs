//! Which kubeconfig an instance's cluster is reached by.

use std::path::PathBuf;

use lodestate_download::Progress;
use lodestate_model::question::Connect;
use serde_json::Value;

use crate::{
    code::Code,
    error::{Error, Result},
    kube::config,
};

pub(super) enum Kubeconfigs {
    /// The instance's own, or else this file or kubectl's, at this context unless the
    /// instance names one.
    User {
        file: Option<PathBuf>,
        context: Option<String>,
    },
    /// The kubeconfig of a local control plane for each instance, which is started if need be.
    ControlPlanes(Progress),
}

impl Kubeconfigs {
    /// A kubeconfig with the one context that `question` is about.
    pub(super) async fn select(&self, question: &Connect, holds_state: bool) -> Result<Value> {
        let selected = match (self, &question.kubeconfig) {
            (Self::ControlPlanes(progress), _) => {
                let own = format!("cluster-{}", question.instance.replace('/', "-"));
                let plane =
                    lodestate_sandbox::up(if holds_state { "default" } else { &own }, progress)
                        .await?;
                config::find(Some(&plane.kubeconfig()))
                    .and_then(|config| config::select(&config, None))
            }
            (Self::User { .. }, Some(text)) => {
                config::parse("the arg `kubeconfig`", text.expose().as_bytes())
                    .and_then(|config| config::select(&config, question.context.as_deref()))
            }
            (Self::User { file, context }, None) => {
                let context = question.context.as_deref().or(context.as_deref());
                config::find(file.as_deref()).and_then(|config| config::select(&config, context))
            }
        };
        selected.map_err(|error: Error| error.or_code(Code::Kubeconfig))
    }
}
