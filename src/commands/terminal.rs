mod cluster;
mod server;

use lodestate_engine::{Code, ExecOptions, ExecTarget, PodHandle};

use crate::{
    app::App,
    ask, attach,
    failure::{Exit, Failure, Result},
    text::{self, Text},
};

/// Open a shell in an instance's pod or on a server, or a local one for a cluster
///
/// For a cluster, the shell's KUBECONFIG is a private file that is removed afterwards.
/// The exit code is that of the shell or command, and its output is not masked.
#[derive(clap::Args)]
#[command(visible_alias = "exec")]
pub(crate) struct Terminal {
    /// A workload, a chart, a composite, a server or a cluster
    instance: String,

    /// The pod or the workload to enter, if there are several
    #[arg(long, visible_alias = "workload", value_name = "NAME")]
    pod: Option<String>,

    /// The container [default: the pod's first]
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,

    /// Accept a server's host key, or a cluster, that differs from lodestate.lock
    #[arg(long)]
    repin: bool,

    /// What to run instead of a shell
    #[arg(last = true)]
    command: Vec<String>,
}

impl Terminal {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let mut options = app.options();
        options.repin = self.repin;
        let session = app.session(options)?;
        let code = match session.exec_target(&self.instance).await? {
            ExecTarget::Cluster(kubeconfig) => {
                cluster::enter(app, &self.instance, &kubeconfig, &self.command).await?
            }
            ExecTarget::Server(shell) => server::enter(app, &shell, &self.command).await?,
            ExecTarget::Pods(pods) => {
                let handle = self.choose(app, &pods).await?;
                let mut options = ExecOptions::default();
                let tty = attach::has_terminal();
                options.tty = tty;
                (options.container, options.command) = (self.container, self.command);
                attach::attach(app, handle.exec(options).await?, tty).await?
            }
        };
        Ok(Exit::Passed(u8::try_from(code).unwrap_or(u8::MAX)))
    }

    /// With nobody to ask, any pod of a workload will do, but no workload is as good as another.
    async fn choose<'a>(&self, app: &App, pods: &'a [PodHandle]) -> Result<&'a PodHandle> {
        let named = |handle: &&PodHandle| {
            self.pod
                .as_ref()
                .is_none_or(|name| [&handle.pod.name, &handle.pod.workload].contains(&name))
        };
        let matching: Vec<_> = pods.iter().filter(named).collect();
        let all = || {
            pods.iter()
                .map(|handle| handle.pod.name.as_str())
                .collect::<Vec<_>>()
                .join(", ")
        };
        match matching[..] {
            [] => Err(Failure::of(
                Code::NotFound,
                format!(
                    "no running pod or workload of `{}` has that name; there are {}",
                    self.instance,
                    all()
                ),
            )),
            [only] => Ok(only),
            _ if ask::is_possible() => pick(app, &matching).await,
            [first, ..]
                if matching
                    .iter()
                    .all(|handle| handle.pod.workload == first.pod.workload) =>
            {
                Ok(first)
            }
            _ => Err(Failure::of(
                Code::Usage,
                format!(
                    "`{}` has several workloads; choose with --pod among {}",
                    self.instance,
                    all()
                ),
            )),
        }
    }
}

async fn pick<'a>(app: &App, pods: &[&'a PodHandle]) -> Result<&'a PodHandle> {
    let mut list = Text::default();
    for (number, handle) in (1..).zip(pods) {
        list.add(text::CYAN, format!("{number:3}  "))
            .add(text::PLAIN, &handle.pod.name);
        list.line(
            text::DIM,
            if handle.pod.ready {
                ""
            } else {
                "  (not ready)"
            },
        );
    }
    app.output.say(list);
    let answer = ask::line(app, "Which pod?", "[1]").await?;
    let index = if answer.is_empty() {
        Some(0)
    } else {
        answer
            .parse::<usize>()
            .ok()
            .and_then(|it| it.checked_sub(1))
    };
    index
        .and_then(|index| pods.get(index).copied())
        .ok_or_else(|| Failure::of(Code::Usage, format!("`{answer}` is not in the list")))
}
