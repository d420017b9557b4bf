//! What is measured, and against which targets.

use std::time::Duration;

use lodestate_testkit::Project;

use crate::{
    apps, growth,
    measure::{self, Figures, Pair},
    releases,
    report::{
        LODESTATE, Report,
        Target::{AtLeast, AtMost},
    },
    tools::{self, Tool},
};

type Scenario = fn(&mut Report);

/// `releases` comes last, since its node stays until the end.
pub(crate) const SCENARIOS: [(&str, Scenario); 11] = [
    ("small", small),
    ("large", large),
    ("memory", memory),
    ("routes", growth::routes),
    ("workloads", growth::workloads),
    ("groups", growth::groups),
    ("crowded", crowded),
    ("distant", distant),
    ("charts", charts),
    ("offline", offline),
    ("releases", releases::run),
];

/// Makes a project with so many instances.
type Shape = fn(usize) -> String;

const SHAPES: [(&str, Shape); 3] = [
    ("chain", |count| apps::workloads_project(count, |it| it - 1)),
    ("fan", |count| apps::workloads_project(count, |_| 0)),
    ("routes", apps::routes_project),
];

const KUBECTL: &str = "kubectl";

/// Reports what [`Tool::deploy_and_repeat`] gave for us and for kubectl, and the floor's creation.
fn compare(report: &mut Report, size: &str, runs: [Pair; 3], floor: Figures) {
    let names = ["Create", "No change, 2 s after creation,", "No change,"];
    let names = names.map(|it| format!("{it} {size}"));
    report.row(&names[0], "floor", floor);
    for (name, [ours, kubectl]) in names.iter().zip(runs) {
        report.row(name, LODESTATE, ours);
        report.row(name, KUBECTL, kubectl);
    }
    let what = format!("{}: times the floor", names[0]);
    report.compare(&what, [runs[0][0], floor], AtMost(1.25));
    for ((name, [ours, kubectl]), target) in names.iter().zip(runs).zip([1.0, 30.0, 30.0]) {
        let what = format!("{name}: times faster than kubectl");
        report.compare(&what, [kubectl, ours], AtLeast(target));
    }
}

fn small(report: &mut Report) {
    let yaml = apps::manifests_project(100);
    let [create, soon, later, [floor, helm]] = measure::rounds(5, || {
        let ours = Tool::lodestate(&tools::project(&yaml)).deploy_and_repeat();
        let [floor, helm] = [Tool::floor, Tool::helm].map(|tool| tool(100).run(""));
        let kubectl = Tool::kubectl(100).deploy_and_repeat();
        let run = |index: usize| [ours[index], kubectl[index]];
        [run(0), run(1), run(2), [floor, helm]]
    });
    compare(report, "500", [create, soon, later], floor);
    report.row("Create 500", "Helm", helm);
    report.compare(
        "Create 500: times faster than Helm",
        [helm, create[0]],
        AtLeast(1.0),
    );
}

fn large(report: &mut Report) {
    let yaml = apps::manifests_project(1000);
    let [[create, floor], [soon, later], edits] = measure::rounds(5, || {
        let project = tools::project(&yaml);
        let tool = Tool::lodestate(&project);
        let mut edition = 0;
        let [create, soon, later] = tool.deploy_and_repeat();
        let [edits] = measure::rounds(3, || {
            let unchanged = tool.run("No changes");
            edition += 1;
            project.set_yaml(&yaml.replacen("first", &format!("edition {edition}"), 1));
            [[tool.run(": 1 updated."), unchanged]]
        });
        drop(tool);
        [[create, Tool::floor(1000).run("")], [soon, later], edits]
    });
    // Its one round takes longer than all of ours.
    let kubectl = Tool::kubectl(1000).deploy_and_repeat();
    let ours = [create, soon, later];
    compare(
        report,
        "5,000",
        [0, 1, 2].map(|run| [ours[run], kubectl[run]]),
        floor,
    );
    report.row("One change among 5,000", LODESTATE, edits[0]);
    report.compare(
        "One change among 5,000: times no change",
        edits,
        AtMost(1.5),
    );
    report.judge(
        "Peak MB at 5,000",
        peak(&[create, soon, later, edits[0]]),
        AtMost(200.0),
    );
}

fn peak(runs: &[Figures]) -> f64 {
    runs.iter().map(|run| run.megabytes).fold(0.0, f64::max)
}

/// A workload has outputs and looks at its Service, so it takes more memory than a manifest.
fn memory(report: &mut Report) {
    let project = tools::project(&apps::workloads_project(1667, |_| 0));
    let tool = Tool::lodestate(&project);
    let [create, again] = tool.deploy();
    let destroy = project.command(&["destroy", "--yes", "--no-wait"]);
    let destroy = measure::once(Some(&tool.plane), &destroy, "5001 deleted");
    let runs = [
        ("Create", create),
        ("No change,", again),
        ("Destroy", destroy),
    ];
    let runs =
        runs.map(|(what, run)| report.row(&format!("{what} 5,001 of workloads"), LODESTATE, run));
    report.judge("Peak MB at 5,001 of workloads", peak(&runs), AtMost(200.0));
}

fn crowded(report: &mut Report) {
    let what = "No change, 500 among 20,000 others";
    let project = tools::project(&apps::manifests_project(100));
    let tool = Tool::lodestate(&project);
    tool.run("");
    let strangers = tools::bare_applies(&tool.plane.user, &apps::strangers(20_000));
    measure::once(None, &strangers, "");
    let ours = report.row(what, LODESTATE, tool.no_change());
    report.judge(&format!("{what}: seconds"), ours.seconds, AtMost(1.0));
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
    let what = format!("{what}: times faster than kubectl");
    report.compare(&what, [kubectl, ours], AtLeast(20.0));
}

fn charts(report: &mut Report) {
    let deploy = |name, tool: Tool| {
        let [create, again] = tool.deploy();
        report.row("Create 100 charts", name, create);
        report.row("No change, 100 charts", name, again)
    };
    let project = tools::project(&apps::charts_project(100));
    let ours = deploy(LODESTATE, Tool::lodestate(&project));
    let helmfile = deploy("Helmfile", Tool::helmfile(100));
    let what = "No change, 100 charts: times faster than Helmfile";
    report.compare(what, [helmfile, ours], AtLeast(50.0));
}

/// `render` does all that `validate` does, and more.
fn offline(report: &mut Report) {
    for (shape, yaml) in SHAPES {
        let projects = [1000, 10_000].map(|count| tools::project(&yaml(count)));
        let what = |size: &str| format!("`render`, {shape} of {size}");
        let run = |it: &Project| measure::once(None, &it.command(&["render"]), "kind: Deployment");
        let [[few, many]] = measure::rounds(5, || [projects.each_ref().map(run)]);
        report.row(&what("1,000"), LODESTATE, few);
        report.row(&what("10,000"), LODESTATE, many);
        report.judge(&what("1,000: seconds"), few.seconds, AtMost(0.5));
        report.compare(&what("10,000: times 1,000"), [many, few], AtMost(10.0));
    }
}
