import { RotateCw, ScrollText, SquareTerminal } from "lucide-react";
import { Fragment, useState } from "react";
import { stringify } from "yaml";
import { entries } from "../api/json";
import type { InstanceStatus, Json } from "../api/types";
import { useReply } from "../api/useReply";
import { isWithin } from "../state/names";
import { operate } from "../state/runs";
import { useServer, useStateVersion } from "../state/server";
import { CONDITIONS, counted, isBusy } from "../state/summary";
import { survey } from "../state/survey";
import { useView } from "../state/view";
import { Dialog } from "../ui/Dialog";
import { Highlighted } from "../ui/Highlighted";
import { IconButton } from "../ui/IconButton";
import { Links } from "../ui/Links";
import { Notice, ToneIcon } from "../ui/Notice";
import { Backups } from "./Backups";

export function LiveTab({ instance }: { instance: string }) {
  const status = useServer((server) => server.status);
  const environment = useServer(({ project }) => project?.environment);
  const known = useServer(survey);
  if (known.blindness) return <Notice tone="change" text={`Its health is unknown. ${known.blindness}`} />;
  if (!status?.isKnown) return <Notice tone="quiet" text="Nothing has been heard from a cluster yet." />;
  const condition = known.condition(instance);
  const own = status.instances.filter(({ name }) => isWithin(name, instance) && condition !== "kept");
  return (
    <Fragment key={environment}>
      {known.failures(instance).map(([name, detail]) => (
        <Notice key={name} tone="bad" text={`The last apply failed for \`${name}\`: ${detail}`} />
      ))}
      {known.kept(instance).map(({ object, reason }) => (
        <Notice key={object} tone="change" text={`\`${object}\` is kept: ${reason}`} />
      ))}
      {!condition && <Notice tone="quiet" text="Nothing of this instance is deployed." />}
      {own.length > 0 && status.warnings.map((text) => <Notice key={text} tone="change" text={text} />)}
      {own.map((one) => (
        <Fragment key={one.name}>
          <Health status={one} />
          {one.backup && <Backups instance={one.name} status={one.backup} />}
        </Fragment>
      ))}
      {own.length > 0 && <Outputs instance={instance} />}
    </Fragment>
  );
}

function Restart({ instance }: { instance: string }) {
  const busy = useServer(({ run }) => isBusy(run));
  const environment = useServer(({ project }) => project?.environment);
  const [asking, setAsking] = useState(false);
  return (
    <>
      <button type="button" className="button" disabled={busy} onClick={() => setAsking(true)}>
        <RotateCw /> Restart…
      </button>
      {asking && (
        <Dialog
          title={`Restart ${instance}${environment ? ` in ${environment}` : ""}?`}
          action="Restart"
          onConfirm={() => operate({ kind: "restart", instance })}
          onClose={() => setAsking(false)}
        >
          <p>Its pods are replaced as in a rollout, with the same image and settings.</p>
        </Dialog>
      )}
    </>
  );
}

function Health({ status: { name, health, reason, urls, objects } }: { status: InstanceStatus }) {
  const pods = objects.flatMap((object) => (object.health === "unknown" ? [] : object.pods));
  const open = (kind: "logs" | "terminal", pod?: string) => () =>
    useView.setState({ dock: { kind, instance: name, pod } });
  return (
    <section>
      <Notice tone={CONDITIONS[health]} text={`\`${name}\` is ${health}${reason ? `: ${reason}` : "."}`} />
      <Links urls={urls} />
      {pods.length > 0 && (
        <div className="actions start">
          <button type="button" className="button" onClick={open("logs")}>
            <ScrollText /> Logs
          </button>
          <button type="button" className="button" onClick={open("terminal")}>
            <SquareTerminal /> Terminal
          </button>
          {objects.some(({ replicas }) => replicas) && <Restart instance={name} />}
        </div>
      )}
      <ul className="rows">
        {objects.map(({ object, health, reason, replicas, pods }) => (
          <li key={object}>
            <ToneIcon tone={CONDITIONS[health]} />
            <b>{object}</b>
            <span>
              {replicas && health !== "unknown" ? `${replicas.ready}/${replicas.wanted} ready` : health}
            </span>
            {reason && <pre>{reason}</pre>}
            {(health === "unknown" ? [] : pods).map((pod) => (
              <div key={pod.name} className="pod">
                <code>{pod.name}</code>
                {pod.state}
                {pod.restarts > 0 && `, ${counted(pod.restarts, "restart")}`}
                <IconButton
                  icon={SquareTerminal}
                  label={`Enter ${pod.name}`}
                  disabled={pod.containers.length === 0}
                  onClick={open("terminal", pod.name)}
                />
              </div>
            ))}
          </li>
        ))}
      </ul>
    </section>
  );
}

function Outputs({ instance }: { instance: string }) {
  const { reply, error } = useReply<Json>("outputs", instance, useStateVersion());
  const outputs = entries(reply).filter(([, value]) => value !== null);
  if (error) return <Notice tone="change" text={error} />;
  if (outputs.length === 0) return null;
  return (
    <section>
      <h3>Outputs</h3>
      {outputs.map(([name, value]) => (
        <details key={name} className="output">
          <summary>{name}</summary>
          <Highlighted
            text={typeof value === "string" ? value : stringify(value, { lineWidth: 0 }).trimEnd()}
          />
        </details>
      ))}
    </section>
  );
}
