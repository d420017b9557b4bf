//! The same scenarios with another build of Lodestate as the peer, to show what a change costs.

use std::{path::Path, time::Duration};

use lodestate_testkit::Project;

use crate::{
    apps,
    measure::{self, Figures, Pair},
    report::{Report, Target::AtMost},
    scenarios,
    tools::{self, Tool},
};

/// How many times the baseline's time and memory a run may take.
const TOLERANCE: f64 = 1.1;

pub(crate) struct Comparison<'a> {
    pub(crate) report: &'a mut Report,
    pub(crate) baseline: &'a Path,
}

impl Comparison<'_> {
    pub(crate) fn run(&mut self, scenario: &str) {
        let deploy = |project: &Project| Tool::lodestate(project).deploy().to_vec();
        let few_apps = apps::manifests_project(100);
        match scenario {
            "small" => self.compare(&["Create 500", "No change, 500"], 5, &few_apps, deploy),
            "large" => self.large(),
            "workloads" => self.workloads(),
            "crowded" => self.compare(
                &["No change, 500 among 20,000 others"],
                1,
                &few_apps,
                |project| vec![scenarios::among_strangers(project)],
            ),
            "distant" => self.compare(&["No change, 500, 50 ms away"], 1, &few_apps, |project| {
                let mut tool = Tool::lodestate(project);
                tool.run("");
                tool.move_away(Duration::from_millis(50));
                vec![tool.no_change()]
            }),
            "charts" => {
                let runs = ["Create 100 charts", "No change, 100 charts"];
                self.compare(&runs, 3, &apps::charts_project(100), deploy);
            }
            _ => self.offline(),
        }
    }

    fn large(&mut self) {
        let yaml = apps::manifests_project(1000);
        let runs = ["Create 5,000", "No change, 5,000", "One change among 5,000"];
        self.compare(&runs, 3, &yaml, |project| {
            let tool = Tool::lodestate(project);
            let [create, again] = tool.deploy();
            let mut edition = 0;
            let change = measure::series(|| {
                edition += 1;
                project.set_yaml(&yaml.replacen("first", &format!("edition {edition}"), 1));
                tool.run(": 1 updated.")
            });
            vec![create, again, change]
        });
    }

    fn workloads(&mut self) {
        let runs = [
            "Create 5,001 of workloads",
            "No change, 5,001 of workloads",
            "Destroy 5,001 of workloads",
        ];
        self.compare(&runs, 1, &apps::workloads_project(1667, |_| 0), |project| {
            scenarios::workloads_from_start_to_end(project).to_vec()
        });
    }

    fn offline(&mut self) {
        for (shape, yaml) in scenarios::SHAPES {
            for (count, size, rounds) in [(1000, "1,000", 9), (10_000, "10,000", 3)] {
                let runs = scenarios::OFFLINE
                    .map(|(command, _)| format!("`{command}`, {shape} of {size}"));
                self.compare(
                    &runs.each_ref().map(String::as_str),
                    rounds,
                    &yaml(count),
                    |project| {
                        let run = |(command, expected)| {
                            measure::once(None, &project.command(&[command]), expected)
                        };
                        scenarios::OFFLINE.map(run).to_vec()
                    },
                );
            }
        }
    }

    /// Has both builds take turns at `measure`, which gives the figures of each of the `runs`.
    fn compare(
        &mut self,
        runs: &[&str],
        rounds: usize,
        yaml: &str,
        measure: impl Fn(&Project) -> Vec<Figures>,
    ) {
        let round = |_| {
            let theirs = measure(&Project::new(self.baseline, None, yaml));
            [theirs, measure(&tools::project(yaml))]
        };
        let rounds: Vec<_> = (0..rounds).map(round).collect();
        for (index, run) in runs.iter().enumerate() {
            let median = |side: usize| {
                measure::median(rounds.iter().map(|round| round[side][index]).collect())
            };
            let [theirs, ours]: Pair = [
                self.report.row(run, "baseline", median(0)),
                self.report.row(run, "Lodestate", median(1)),
            ];
            self.report.judge(
                &format!("{run}: times the baseline's seconds"),
                ours.seconds / theirs.seconds,
                AtMost(TOLERANCE),
            );
            self.report.judge(
                &format!("{run}: times its memory"),
                ours.megabytes / theirs.megabytes,
                AtMost(TOLERANCE),
            );
        }
    }
}
