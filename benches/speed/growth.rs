//! What must grow no faster than the project, each at two sizes.

use lodestate_testkit::{Cluster, Project};
use serde_json::{Value, json};

use crate::{
    apps,
    measure::{self, Figures, Pair},
    report::{LODESTATE, Report, Target::AtMost},
    tools::{self, Tool},
};

const SIZES: [usize; 2] = [100, 1000];
const REVISIONS: usize = 10;

/// Reports the runs at both sizes, of which the larger may take `limit` times as long.
fn judge(report: &mut Report, what: &str, sizes: [usize; 2], runs: Pair, limit: f64) {
    for (size, run) in sizes.into_iter().zip(runs) {
        report.row(&format!("{what}, {size}"), LODESTATE, run);
    }
    let [few, many] = sizes;
    let what = format!("{what}, {many}: times {few}");
    report.compare(&what, [runs[1], runs[0]], AtMost(limit));
}

pub(crate) fn routes(report: &mut Report) {
    let sizes = [30, 300];
    let create = |count| Tool::lodestate(&tools::project(&apps::routes_project(count))).run("");
    let [runs] = measure::rounds(3, || [sizes.map(create)]);
    judge(report, "Create routes on one Gateway", sizes, runs, 12.0);
}

/// Workloads that each have a namespace, from their creation to their end.
pub(crate) fn workloads(report: &mut Report) {
    let [few, many] = SIZES.map(|count| {
        let yaml = apps::workloads_project(count, |_| 0);
        let project = tools::project(&yaml);
        let tool = Tool::lodestate(&project);
        tool.run("");
        tool.plane.wait_until_quiet();
        let status = tools::in_shell(
            r#"ulimit -n 1024 && exec "$0" "$@""#,
            &project.command(&["status"]),
        );
        let status = measure::series(|| measure::once(Some(&tool.plane), &status, "stopped"));
        for edition in 1..REVISIONS {
            project.set_yaml(&yaml.replacen("web:1", &format!("web:1.{edition}"), 1));
            tool.run("1 updated");
        }
        let stored = stored_kilobytes(&tool.plane.user);
        let destroy = project.command(&["destroy", "--yes", "--no-wait"]);
        let destroy = measure::once(
            Some(&tool.plane),
            &destroy,
            &format!("{} deleted", 3 * count),
        );
        (status, stored, destroy)
    });
    judge(
        report,
        "`status` of namespaces",
        SIZES,
        [few.0, many.0],
        10.0,
    );
    judge(report, "Destroy workloads", SIZES, [few.2, many.2], 10.0);
    let what = format!(
        "State with {REVISIONS} revisions, {}: times {} ({:.0} kB)",
        SIZES[1], SIZES[0], few.1
    );
    report.judge(&what, many.1 / few.1, AtMost(10.0));
}

/// Two `forEach` instances, of which one depends on the other.
pub(crate) fn groups(report: &mut Report) {
    let project = |count| {
        let group = |name: &str| {
            let metadata =
                json!({"name": format!("{name}-${{{{ each.key }}}}"), "namespace": "default"});
            let objects = [json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})];
            let items = Vec::from_iter(apps::names(count));
            json!({"type": "k8s.manifests.v1", "forEach": items, "args": {"objects": objects}})
        };
        let mut second = group("second");
        second["dependsOn"] = json!(["first"]);
        let instances = [("first".into(), group("first")), ("second".into(), second)];
        tools::project(&apps::project(instances.into_iter()))
    };
    let measure = |project: Project| -> (Pair, f64) {
        let tool = Tool::lodestate(&project);
        (tool.deploy(), stored_kilobytes(&tool.plane.user))
    };
    let [(few, few_stored), (many, many_stored)] = SIZES.map(project).map(measure);
    let pair = |run: usize| -> [Figures; 2] { [few[run], many[run]] };
    judge(
        report,
        "Create two dependent `forEach`",
        SIZES,
        pair(0),
        10.0,
    );
    judge(
        report,
        "No change, two dependent `forEach`",
        SIZES,
        pair(1),
        10.0,
    );
    let what = format!(
        "Their state, {}: times {} ({few_stored:.0} kB)",
        SIZES[1], SIZES[0]
    );
    report.judge(&what, many_stored / few_stored, AtMost(10.0));
}

/// The size of the data in the state's namespace, as the API serves it.
fn stored_kilobytes(cluster: &Cluster) -> f64 {
    let objects = ["ConfigMap", "Secret"].map(|kind| cluster.list("v1", kind, "lodestate"));
    let is_ours = |it: &&Value| it["metadata"]["name"] != "kube-root-ca.crt";
    let size = |it: &Value| it["data"].to_string().len() + it["binaryData"].to_string().len();
    objects
        .iter()
        .flatten()
        .filter(is_ours)
        .map(size)
        .sum::<usize>() as f64
        / 1e3
}
