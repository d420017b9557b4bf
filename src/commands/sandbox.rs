use lodestate_engine::Code;
use lodestate_sandbox::ControlPlane;
use serde_json::{Value, json};

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    show::progress,
    text::{self, Text, count},
};

/// Run a disposable local Kubernetes control plane
///
/// The sandbox is real etcd, kube-apiserver and kube-controller-manager on loopback, with
/// no root and no Docker. It has no node, so workloads are applied but do not run. Any
/// command starts it with --sandbox.
#[derive(clap::Args)]
pub(crate) struct Sandbox {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start the sandbox, after downloading it once
    Up,
    /// Stop the sandbox and delete all that is in it
    Down,
    /// Print the shell command that points kubectl at it: eval "$(lodestate sandbox env)"
    Env {
        /// Which control plane, for a project with several clusters [default: the first]
        name: Option<String>,
    },
}

impl Sandbox {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let output = &app.output;
        match self.action {
            Action::Up => {
                let downloads = progress::downloads(output);
                let start = lodestate_sandbox::up("default", &downloads);
                let plane = progress::during(output, "Starting the sandbox", start).await?;
                output.result(describe(&plane), || {
                    let mut text = Text::default();
                    text.add(text::GOOD, "The sandbox is up.");
                    text.line(
                        text::PLAIN,
                        " It has no node: workloads are applied, but do not run.",
                    );
                    text.add(text::PLAIN, "  Deploy to it:  ")
                        .line(text::CYAN, "lodestate apply --sandbox");
                    text.add(text::PLAIN, "  Use kubectl:   ")
                        .line(text::CYAN, "eval \"$(lodestate sandbox env)\"");
                    text
                });
            }
            Action::Down => {
                let stopped =
                    progress::during(output, "Stopping the sandbox", lodestate_sandbox::down())
                        .await?;
                let words = match stopped {
                    0 => "The sandbox was not running.".to_owned(),
                    _ => format!(
                        "Stopped the sandbox: {} deleted.",
                        count(stopped, "control plane")
                    ),
                };
                output.result(json!({"stopped": stopped}), || Text::of(text::PLAIN, words));
            }
            Action::Env { name } => {
                let plane = find(name.as_deref())?;
                let quoted = plane.kubeconfig().to_string_lossy().replace('\'', r"'\''");
                output.result(describe(&plane), || {
                    Text::of(text::PLAIN, format!("export KUBECONFIG='{quoted}'"))
                });
            }
        }
        Ok(Exit::Done)
    }
}

fn find(name: Option<&str>) -> Result<ControlPlane> {
    let planes = lodestate_sandbox::list()?;
    let found = planes
        .iter()
        .find(|plane| name.is_none_or(|name| plane.name() == name));
    found.cloned().ok_or_else(|| match name {
        Some(name) if !planes.is_empty() => {
            let names: Vec<_> = planes.iter().map(ControlPlane::name).collect();
            Failure::of(
                Code::Sandbox,
                format!(
                    "the sandbox has no control plane `{name}`; it has {}",
                    names.join(", ")
                ),
            )
        }
        _ => Failure::of(
            Code::Sandbox,
            "the sandbox is not running; start it with `lodestate sandbox up`",
        ),
    })
}

fn describe(plane: &ControlPlane) -> Value {
    json!({"name": plane.name(), "kubeconfig": plane.kubeconfig().to_string_lossy()})
}
