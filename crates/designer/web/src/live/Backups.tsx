import { Archive, ArchiveRestore } from "lucide-react";
import { useState } from "react";
import type { BackupStatus, Snapshot } from "../api/types";
import { useReply } from "../api/useReply";
import { operate } from "../state/runs";
import { useServer } from "../state/server";
import { isBusy, when } from "../state/summary";
import { Dialog } from "../ui/Dialog";
import { Notice, ToneIcon } from "../ui/Notice";

export function Backups({ instance, status: { lastSuccess } }: { instance: string; status: BackupStatus }) {
  const busy = useServer(({ run }) => isBusy(run));
  // Listing them takes a pod, so it waits until it is asked for.
  const [readings, setReadings] = useState(0);
  return (
    <section aria-label="Backups">
      <h3>Backups</h3>
      <p className="hint">
        {lastSuccess
          ? `The last good one ended ${when(lastSuccess)}.`
          : "None has ended well since its schedule was applied."}
      </p>
      <div className="actions start">
        <button
          type="button"
          className="button"
          disabled={busy}
          onClick={() => operate({ kind: "backup", instance })}
        >
          <Archive /> Back up now
        </button>
        <button type="button" className="button" onClick={() => setReadings(readings + 1)}>
          <ArchiveRestore /> List snapshots
        </button>
      </div>
      {readings > 0 && <Snapshots key={readings} instance={instance} busy={busy} />}
    </section>
  );
}

const bytes = new Intl.NumberFormat("en", {
  notation: "compact",
  style: "unit",
  unit: "byte",
  unitDisplay: "narrow",
});

function Snapshots({ instance, busy }: { instance: string; busy: boolean }) {
  const { reply, error } = useReply<Snapshot[]>("snapshots", instance, null);
  const environment = useServer(({ project }) => project?.environment);
  const [chosen, setChosen] = useState<Snapshot>();
  if (error) return <Notice tone="bad" text={error} />;
  if (!reply) return <Notice tone="busy" text="Reading the repository…" />;
  if (reply.length === 0) return <Notice tone="quiet" text="The repository has no snapshot of it." />;
  const remarks = ({ isComplete, origin }: Snapshot) => [
    ...(isComplete ? [] : ["It lacks files that could not be read."]),
    ...(origin === reply.at(-1)?.origin ? [] : ["It is from before the data began anew."]),
  ];
  return (
    <>
      <ul className="rows">
        {reply.toReversed().map((snapshot) => (
          <li key={snapshot.id}>
            <ToneIcon tone={snapshot.isComplete ? "good" : "change"} />
            <b>{when(snapshot.time)}</b>
            <button type="button" className="button" disabled={busy} onClick={() => setChosen(snapshot)}>
              Restore…
            </button>
            <pre>
              {[
                snapshot.id.slice(0, 8),
                snapshot.size === null ? [] : bytes.format(snapshot.size),
                remarks(snapshot),
              ]
                .flat()
                .join("  ")}
            </pre>
          </li>
        ))}
      </ul>
      {chosen && (
        <Dialog
          title={`Restore ${instance}${environment ? ` in ${environment}` : ""}?`}
          action="Restore"
          danger
          word={instance}
          onConfirm={() => operate({ kind: "restore", instance, snapshot: chosen.id })}
          onClose={() => setChosen(undefined)}
        >
          <p>
            All its data will be replaced by snapshot <code>{chosen.id.slice(0, 8)}</code> of{" "}
            {when(chosen.time)}, and what was written since is lost. {remarks(chosen).join(" ")}
          </p>
        </Dialog>
      )}
    </>
  );
}
