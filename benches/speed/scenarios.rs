//! What is measured, and against which targets.

use std::time::Duration;

use lodestate_testkit::Project;

use crate::{
    apps,
    measure::{self, Figures, Pair},
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    tools::{self, Tool},
};

type Scenario = fn(&mut Report);

pub(crate) const SCENARIOS: [(&str, Scenario); 7] = [
    ("small", small),
    ("large", large),
    ("workloads", workloads),
    ("crowded", crowded),
    ("distant", distant),
    ("charts", charts),
    ("offline", offline),
];

/// Makes a project with so many instances.
type Shape = fn(usize) -> String;

pub(crate) const SHAPES: [(&str, Shape); 3] = [
    ("chain", |count| {
        apps::workloads_project(count, |number| number - 1)
    }),
    ("fan", |count| apps::workloads_project(count, |_| 0)),
    ("routes", apps::routes_project),
];

/// The commands that need no cluster, each with something that it must print.
pub(crate) const OFFLINE: [(&str, &str); 2] =
    [("validate", "valid"), ("render", "kind: Deployment")];

const LODESTATE: &str = "Lodestate";
const KUBECTL: &str = "kubectl";

fn ratio(one: Figures, other: Figures) -> f64 {
    one.seconds / other.seconds
}

/// Reports what [`Tool::deploy`] gave.
fn deployed(report: &Report, what: &str, tool: &str, [create, again]: Pair) -> Pair {
    [
        report.row(&format!("Create {what}"), tool, create),
        report.row(&format!("No change, {what}"), tool, again),
    ]
}

/// Holds our runs against those of the floor and of kubectl.
fn compare(report: &mut Report, what: &str, runs: [Pair; 3], speed_up: f64) {
    let [create, again] = deployed(report, what, LODESTATE, runs[0]);
    let [floor, _] = deployed(report, what, "floor", runs[1]);
    let kubectl = deployed(report, what, KUBECTL, runs[2]);
    report.judge(
        &format!("Create {what}: times the floor"),
        ratio(create, floor),
        AtMost(1.25),
    );
    let faster = |run: &str| format!("{run} {what}: times faster than kubectl");
    report.judge(&faster("Create"), ratio(kubectl[0], create), AtLeast(1.0));
    report.judge(
        &faster("No change,"),
        ratio(kubectl[1], again),
        AtLeast(speed_up),
    );
}

fn small(report: &mut Report) {
    let yaml = apps::manifests_project(100);
    let [ours, floor, kubectl, helm] = measure::rounds(5, || {
        let project = tools::project(&yaml);
        let ours = Tool::lodestate(&project).deploy();
        let [floor, kubectl, helm] =
            [Tool::floor, Tool::kubectl, Tool::helm].map(|tool| tool(100).deploy());
        [ours, floor, kubectl, helm]
    });
    compare(report, "500", [ours, floor, kubectl], 6.0);
    let [helm, _] = deployed(report, "500", "Helm", helm);
    report.judge(
        "Create 500: times faster than Helm",
        ratio(helm, ours[0]),
        AtLeast(1.0),
    );
}

fn large(report: &mut Report) {
    let yaml = apps::manifests_project(1000);
    let [ours, floor, [unchanged, changed]] = measure::rounds(7, || {
        let project = tools::project(&yaml);
        let tool = Tool::lodestate(&project);
        let mut edition = 0;
        let ours = tool.deploy();
        let [edits] = measure::rounds(3, || {
            let unchanged = tool.run("No changes");
            edition += 1;
            project.set_yaml(&yaml.replacen("first", &format!("edition {edition}"), 1));
            [[unchanged, tool.run(": 1 updated.")]]
        });
        drop(tool);
        [ours, Tool::floor(1000).deploy(), edits]
    });
    // kubectl takes a minute, and is far from any target.
    let kubectl = Tool::kubectl(1000).deploy();
    compare(report, "5,000", [ours, floor, kubectl], 12.0);
    report.row("No change, just before one change", LODESTATE, unchanged);
    report.row("One change among 5,000", LODESTATE, changed);
    report.judge(
        "One change among 5,000: times no change",
        ratio(changed, unchanged),
        AtMost(1.5),
    );
    let peak = ours[0]
        .megabytes
        .max(ours[1].megabytes)
        .max(changed.megabytes);
    report.judge("Peak MB at 5,000", peak, AtMost(200.0));
}

/// A workload has outputs and looks at its Service, so it takes more memory than a manifest.
fn workloads(report: &mut Report) {
    let project = tools::project(&apps::workloads_project(1667, |_| 0));
    let [create, again, destroy] = workloads_from_start_to_end(&project);
    deployed(report, "5,001 of workloads", LODESTATE, [create, again]);
    report.row("Destroy 5,001 of workloads", LODESTATE, destroy);
    let peak = create.megabytes.max(again.megabytes).max(destroy.megabytes);
    report.judge("Peak MB at 5,001 of workloads", peak, AtMost(200.0));
}

/// The figures of creating them, of a run without changes, and of destroying them.
pub(crate) fn workloads_from_start_to_end(project: &Project) -> [Figures; 3] {
    let tool = Tool::lodestate(project);
    let [create, again] = tool.deploy();
    let destroy = project.command(&["destroy", "--yes", "--no-wait"]);
    [
        create,
        again,
        measure::once(Some(&tool.plane), &destroy, "5001 deleted"),
    ]
}

/// A run without changes, beside 20,000 objects of other people's.
pub(crate) fn among_strangers(project: &Project) -> Figures {
    let tool = Tool::lodestate(project);
    tool.run("");
    measure::once(
        None,
        &tools::bare_applies(&tool.plane.user, &apps::strangers(20_000)),
        "",
    );
    tool.no_change()
}

fn crowded(report: &mut Report) {
    let project = tools::project(&apps::manifests_project(100));
    let ours = report.row(
        "No change, 500 among 20,000 others",
        LODESTATE,
        among_strangers(&project),
    );
    report.judge(
        "No change, 500 among 20,000 others: seconds",
        ours.seconds,
        AtMost(1.0),
    );
}

fn distant(report: &mut Report) {
    let what = "No change, 500, 50 ms away";
    let from_afar = |name, mut tool: Tool| {
        tool.run("");
        tool.move_away(Duration::from_millis(50));
        report.row(what, name, tool.no_change())
    };
    let project = tools::project(&apps::manifests_project(100));
    let ours = from_afar(LODESTATE, Tool::lodestate(&project));
    let kubectl = from_afar(KUBECTL, Tool::kubectl(100));
    report.judge(
        &format!("{what}: times faster than kubectl"),
        ratio(kubectl, ours),
        AtLeast(20.0),
    );
}

fn charts(report: &mut Report) {
    let project = tools::project(&apps::charts_project(100));
    let [_, ours] = deployed(
        report,
        "100 charts",
        LODESTATE,
        Tool::lodestate(&project).deploy(),
    );
    let [_, helmfile] = deployed(
        report,
        "100 charts",
        "Helmfile",
        Tool::helmfile(100).deploy(),
    );
    let what = "No change, 100 charts: times faster than Helmfile";
    report.judge(what, ratio(helmfile, ours), AtLeast(50.0));
}

fn offline(report: &mut Report) {
    for (shape, yaml) in SHAPES {
        let projects = [1000, 10_000].map(|count| tools::project(&yaml(count)));
        for (command, expected) in OFFLINE {
            let what = |size: &str| format!("`{command}`, {shape} of {size}");
            let run =
                |project: &Project| measure::once(None, &project.command(&[command]), expected);
            let [[few, many]] = measure::rounds(9, || [projects.each_ref().map(run)]);
            report.row(&what("1,000"), LODESTATE, few);
            report.row(&what("10,000"), LODESTATE, many);
            report.judge(&what("1,000: seconds"), few.seconds, AtMost(0.5));
            report.judge(
                &what("10,000: times that of 1,000"),
                ratio(many, few),
                AtMost(10.0),
            );
        }
    }
}
