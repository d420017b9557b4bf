//! What is measured, and against which targets.

use std::time::Duration;

use crate::{
    apps,
    measure::{self, Figures},
    report::{
        Report,
        Target::{AtLeast, AtMost},
    },
    tools::{self, Tool},
};

type Scenario = fn(&mut Report);

pub(crate) const SCENARIOS: [(&str, Scenario); 6] = [
    ("small", small),
    ("large", large),
    ("crowded", crowded),
    ("distant", distant),
    ("charts", charts),
    ("offline", offline),
];

const LODESTATE: &str = "Lodestate";
const KUBECTL: &str = "kubectl";

/// A tool's first run, and its later ones.
struct Runs {
    create: Figures,
    again: Figures,
}

fn deploy(report: &Report, what: &str, name: &str, tool: &Tool) -> Runs {
    Runs {
        create: report.row(&format!("Create {what}"), name, tool.run("")),
        again: report.row(&format!("No change, {what}"), name, tool.no_change()),
    }
}

fn ratio(one: Figures, other: Figures) -> f64 {
    one.seconds / other.seconds
}

/// Runs the floor and kubectl, and holds `ours` against them.
fn compare(report: &mut Report, what: &str, apps: usize, ours: &Runs, speed_up: f64) {
    let floor = deploy(report, what, "floor", &Tool::floor(apps));
    let kubectl = deploy(report, what, KUBECTL, &Tool::kubectl(apps));
    report.judge(&format!("Create {what}: times the floor"), ratio(ours.create, floor.create), AtMost(1.25));
    let faster = |run: &str| format!("{run} {what}: times faster than kubectl");
    report.judge(&faster("Create"), ratio(kubectl.create, ours.create), AtLeast(1.0));
    report.judge(&faster("No change,"), ratio(kubectl.again, ours.again), AtLeast(speed_up));
}

fn small(report: &mut Report) {
    let project = tools::project(&apps::manifests_project(100));
    let ours = deploy(report, "500", LODESTATE, &Tool::lodestate(&project));
    compare(report, "500", 100, &ours, 6.0);
    let helm = deploy(report, "500", "Helm", &Tool::helm(100));
    report.judge("Create 500: times faster than Helm", ratio(helm.create, ours.create), AtLeast(1.0));
}

fn large(report: &mut Report) {
    let yaml = apps::manifests_project(1000);
    let project = tools::project(&yaml);
    let tool = Tool::lodestate(&project);
    let (ours, mut edition) = (deploy(report, "5,000", LODESTATE, &tool), 0);
    let changed = measure::median(|| {
        edition += 1;
        project.set_yaml(&yaml.replacen("first", &format!("edition {edition}"), 1));
        tool.run(": 1 updated.")
    });
    report.row("One change among 5,000", LODESTATE, changed);
    drop(tool);
    compare(report, "5,000", 1000, &ours, 12.0);
    report.judge("One change among 5,000: times no change", ratio(changed, ours.again), AtMost(1.5));
    let peak = ours.create.megabytes.max(ours.again.megabytes).max(changed.megabytes);
    report.judge("Peak MB at 5,000", peak, AtMost(200.0));
}

fn crowded(report: &mut Report) {
    let project = tools::project(&apps::manifests_project(100));
    let tool = Tool::lodestate(&project);
    tool.run("");
    measure::once(None, &tools::bare_applies(&tool.plane.user, &apps::strangers(20_000)), "");
    let ours = report.row("No change, 500 among 20,000 others", LODESTATE, tool.no_change());
    report.judge("No change, 500 among 20,000 others: seconds", ours.seconds, AtMost(1.0));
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
    report.judge(&format!("{what}: times faster than kubectl"), ratio(kubectl, ours), AtLeast(20.0));
}

fn charts(report: &mut Report) {
    let project = tools::project(&apps::charts_project(100));
    let ours = deploy(report, "100 charts", LODESTATE, &Tool::lodestate(&project));
    let helmfile = deploy(report, "100 charts", "Helmfile", &Tool::helmfile(100));
    let what = "No change, 100 charts: times faster than Helmfile";
    report.judge(what, ratio(helmfile.again, ours.again), AtLeast(50.0));
}

fn offline(report: &mut Report) {
    let chain: fn(usize) -> usize = |number| number - 1;
    let fan: fn(usize) -> usize = |_| 0;
    for (shape, needed) in [("chain", chain), ("fan", fan)] {
        for (command, expected) in [("validate", "valid"), ("render", "kind: Deployment")] {
            let what = |size: &str| format!("`{command}`, {shape} of {size}");
            let [few, many] = [(1000, "1,000"), (10_000, "10,000")].map(|(count, size)| {
                let project = tools::project(&apps::workloads_project(count, needed));
                let run = || measure::once(None, &project.command(&[command]), expected);
                report.row(&what(size), LODESTATE, measure::median(run))
            });
            report.judge(&what("1,000: seconds"), few.seconds, AtMost(0.5));
            report.judge(&what("10,000: times that of 1,000"), ratio(many, few), AtMost(10.0));
        }
    }
}
