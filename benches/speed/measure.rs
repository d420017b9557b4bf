//! Timing a command.

use std::{
    fs::{self, File},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use lodestate_testkit::{program, scratch};

use crate::plane::Plane;

const MOST_RUNS: usize = 5;
/// A run is repeated only while its series has taken less than this.
const SERIES: Duration = Duration::from_secs(4);

#[derive(Clone, Copy)]
pub(crate) struct Figures {
    pub(crate) seconds: f64,
    pub(crate) fastest: f64,
    pub(crate) slowest: f64,
    /// The peak resident size of its largest process.
    pub(crate) megabytes: f64,
    pub(crate) requests: u64,
}

pub(crate) type Pair = [Figures; 2];

/// Runs `command`, which must succeed and print `expected`. Its requests are counted by `plane`.
pub(crate) fn once(plane: Option<&Plane>, command: &Command, expected: &str) -> Figures {
    let dir = scratch("measure");
    let log = File::create(dir.join("log")).unwrap();
    let mut timed = Command::new(program("time").expect("GNU time is needed"));
    timed
        .args(["--format=%M", "--output"])
        .arg(dir.join("peak"));
    timed.arg(command.get_program()).args(command.get_args());
    timed.current_dir(command.get_current_dir().unwrap_or(&dir));
    timed.env_clear().envs(
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    timed
        .stdin(Stdio::null())
        .stdout(log.try_clone().unwrap())
        .stderr(log);

    let requests = || plane.map_or(0, Plane::requests);
    let before = requests();
    let start = Instant::now();
    let status = timed.status().unwrap();
    let seconds = start.elapsed().as_secs_f64();

    let read = |name| fs::read_to_string(dir.join(name)).unwrap();
    let log = read("log");
    assert!(
        status.success() && log.contains(expected),
        "expected {expected:?} from {command:?}:\n{log}"
    );
    let megabytes = read("peak").trim().parse::<f64>().unwrap() * 1024.0 / 1e6;
    Figures {
        seconds,
        fastest: seconds,
        slowest: seconds,
        megabytes,
        requests: requests() - before,
    }
}

/// The median of a series of runs.
pub(crate) fn series(mut run: impl FnMut() -> Figures) -> Figures {
    let mut runs: Vec<Figures> = Vec::new();
    while runs.len() < MOST_RUNS
        && runs.iter().map(|run| run.seconds).sum::<f64>() < SERIES.as_secs_f64()
    {
        runs.push(run());
    }
    median(runs)
}

/// The median of each figure that `round` gives. What is compared takes turns within a
/// round, so that a slow spell of the machine does not fall on one alone.
pub(crate) fn rounds<const N: usize>(
    count: usize,
    mut round: impl FnMut() -> [Pair; N],
) -> [Pair; N] {
    let rounds: Vec<_> = (0..count).map(|_| round()).collect();
    let of =
        |pair: usize, side: usize| median(rounds.iter().map(|round| round[pair][side]).collect());
    std::array::from_fn(|pair| [of(pair, 0), of(pair, 1)])
}

/// The median time, with the highest peak and the range of all.
fn median(mut runs: Vec<Figures>) -> Figures {
    runs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
    let widen = |all: Figures, run: &Figures| Figures {
        megabytes: all.megabytes.max(run.megabytes),
        fastest: all.fastest.min(run.fastest),
        slowest: all.slowest.max(run.slowest),
        ..all
    };
    let lower = runs[(runs.len() - 1) / 2];
    let upper = runs[runs.len() / 2];
    runs.iter().fold(
        Figures {
            seconds: lower.seconds.midpoint(upper.seconds),
            ..upper
        },
        widen,
    )
}
