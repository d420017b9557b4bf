import { ScrollText, SquareTerminal } from "lucide-react";
import { stringify } from "yaml";
import { entries } from "../api/json";
import type { InstanceStatus, Json } from "../api/types";
import { useReply } from "../api/useReply";
import { Highlighted } from "../form/Highlighted";
import { useServer } from "../state/server";
import { HEALTH } from "../state/summary";
import { isWithin, useView } from "../state/view";
import { Links } from "../ui/Links";
import { Notice, ToneIcon } from "../ui/Notice";

export function LiveTab({ instance }: { instance: string }) {
  const status = useServer((server) => server.status);
  const own = status.instances.filter(({ name }) => isWithin(name, instance));
  if (status.error) return <Notice tone="change" text={status.error} />;
  if (own.length === 0)
    return <Notice tone="quiet" text="Nothing of this instance is deployed. Plan, then apply." />;
  return (
    <>
      {own.map((one) => (
        <Health key={one.name} status={one} />
      ))}
      <Outputs instance={instance} />
    </>
  );
}

function Health({ status: { name, health, reason, urls, objects, workloads } }: { status: InstanceStatus }) {
  return (
    <section>
      <Notice tone={HEALTH[health]} text={`\`${name}\` is ${health}${reason ? `: ${reason}` : "."}`} />
      <Links urls={urls} />
      {workloads.length > 0 && (
        <div className="actions start">
          <button
            type="button"
            className="button"
            onClick={() => useView.setState({ dock: { kind: "logs", instance: name } })}
          >
            <ScrollText /> Logs
          </button>
          {workloads.map((workload) => (
            <button
              key={workload}
              type="button"
              className="button"
              onClick={() => useView.setState({ dock: { kind: "terminal", instance: name, workload } })}
            >
              <SquareTerminal /> {workloads.length > 1 ? workload : "Terminal"}
            </button>
          ))}
        </div>
      )}
      <ul className="rows">
        {objects.map(({ object, health, reason }) => (
          <li key={object}>
            <ToneIcon tone={HEALTH[health]} />
            <b>{object}</b>
            <span>{health}</span>
            {reason && <pre>{reason}</pre>}
          </li>
        ))}
      </ul>
    </section>
  );
}

function Outputs({ instance }: { instance: string }) {
  const phase = useServer(({ run }) => run.phase === "applying");
  const { reply, error } = useReply<Json>("outputs", instance, phase);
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
