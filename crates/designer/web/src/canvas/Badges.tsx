import { useServer } from "../state/server";
import { HEALTH, healthOf, PROGRESS, progressOf } from "../state/summary";
import { isWithin, useView } from "../state/view";
import { ToneIcon } from "../ui/Notice";
import { Tally } from "../ui/Tally";

/** What the plan has in store for an instance, or how far the run has come with it. */
export function Badges({ instance }: { instance: string }) {
  const plan = useServer(({ plan, project }) => (plan?.revision === project?.revision ? plan : null));
  const progress = useServer(({ run }) =>
    run.phase === "applying" || run.phase === "failed" ? progressOf(run, instance) : undefined,
  );
  if (progress && progress !== "unchanged") {
    return (
      <div className="badges">
        <span className={`badge ${PROGRESS[progress]}`}>
          <ToneIcon tone={PROGRESS[progress]} /> {progress}
        </span>
      </div>
    );
  }
  const changes = plan?.changes.filter((change) => isWithin(change.instance, instance)) ?? [];
  if (changes.length === 0) return null;
  return (
    <button
      type="button"
      className="badges nodrag"
      title="Show the changes"
      onClick={() => useView.setState({ panel: "plan" })}
    >
      <Tally changes={changes} />
    </button>
  );
}

export function HealthBadge({ instance }: { instance: string }) {
  const health = useServer(({ status }) => healthOf(status, instance));
  return health ? <span className={`health ${HEALTH[health]}`}>{health}</span> : null;
}
