import { useDrafts } from "../state/drafts";
import { useServer } from "../state/server";
import { CONDITIONS, PROGRESS, tally } from "../state/summary";
import { survey } from "../state/survey";
import { ToneIcon } from "../ui/Notice";
import { Tally } from "../ui/Tally";

/** What the plan has in store for an instance or how far the run has come with it, and whether it has a draft. */
export function Badges({ instance }: { instance: string }) {
  const changes = useServer((server) => survey(server).changes(instance));
  const progress = useServer((server) => survey(server).progress(instance));
  const hasDraft = useDrafts(({ drafts }) =>
    Object.values(drafts).some(({ place }) => place.instance === instance),
  );
  return (
    <div className="badges">
      {hasDraft && <span className="badge change">unsaved</span>}
      {progress && progress !== "unchanged" && (
        <span className={`badge ${PROGRESS[progress]}`}>
          <ToneIcon tone={PROGRESS[progress]} /> {progress}
        </span>
      )}
      <Tally counts={tally(changes)} />
    </div>
  );
}

export function HealthBadge({ instance }: { instance: string }) {
  const condition = useServer((server) => survey(server).condition(instance));
  return condition ? <span className={`health ${CONDITIONS[condition]}`}>{condition}</span> : null;
}
