//! When an instance was last backed up, and whether that is too long ago.

use jiff::{SignedDuration, Timestamp, tz::TimeZone};
use lodestate_model::{backups::LABEL, json::text};
use serde_json::Value;

/// A backup is overdue once the next one is due too, but no sooner and no later than this.
const GRACE: [SignedDuration; 2] = [SignedDuration::from_mins(1), SignedDuration::from_hours(6)];

/// Whether `live` is the CronJob of some backups, or one of its pods.
pub(super) fn is_for_backups(live: &Value) -> bool {
    live["metadata"]["labels"][LABEL].is_string()
}

/// Why the backups of `cron_job` are overdue, if they are. `last` is when one last succeeded.
pub(super) fn overdue(cron_job: &Value, last: Option<Timestamp>, now: Timestamp) -> Option<String> {
    let schedule: croner::Cron = text(&cron_job["spec"]["schedule"]).parse().ok()?;
    let next = |after: Timestamp| {
        let next = schedule.find_next_occurrence(&after.to_zoned(TimeZone::UTC), false);
        next.ok().map(|it| it.timestamp())
    };
    let due = next(last.or_else(|| {
        text(&cron_job["metadata"]["creationTimestamp"])
            .parse()
            .ok()
    })?)?;
    let grace = next(due)?.duration_since(due).clamp(GRACE[0], GRACE[1]);
    (now.duration_since(due) > grace)
        .then(|| format!("the backup of {} is overdue", due.strftime("%F at %R UTC")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_backup_is_overdue_after_its_period_or_six_hours() {
        let at = |time: &str| format!("2030-01-{time}Z").parse::<Timestamp>().unwrap();
        for (schedule, last, now, expected) in [
            ("0 3 * * *", Some("10T03:05"), "11T08:59", false),
            ("0 3 * * *", Some("10T03:05"), "11T09:01", true),
            ("@hourly", Some("10T03:05"), "10T04:59", false),
            ("@hourly", Some("10T03:05"), "10T05:01", true),
            ("0 0 * * SUN", None, "06T05:00", false),
            ("0 0 * * SUN", None, "06T07:00", true),
        ] {
            let job = json!({"metadata": {"creationTimestamp": at("01T12:00")}, "spec": {"schedule": schedule}});
            assert_eq!(
                overdue(&job, last.map(at), at(now)).is_some(),
                expected,
                "{schedule} at {now}"
            );
        }
    }
}
