import { ScrollText, SquareTerminal } from "lucide-react";
import { stringify } from "yaml";
import { entries } from "../api/json";
import type { InstanceStatus, Json } from "../api/types";
import { useReply } from "../api/useReply";
import { Highlighted } from "../form/Highlighted";
import { useServer } from "../state/server";
import { counted, HEALTH } from "../state/summary";
import { isWithin, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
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
      {status.warnings.map((text) => (
        <Notice key={text} tone="change" text={text} />
      ))}
      {own.map((one) => (
        <Health key={one.name} status={one} />
      ))}
      <Outputs instance={instance} />
    </>
  );
}

function Health({ status: { name, health, reason, urls, objects } }: { status: InstanceStatus }) {
  const pods = objects.flatMap((object) => object.pods);
  const open = (kind: "logs" | "terminal", pod?: string) => () =>
    useView.setState({ dock: { kind, instance: name, pod } });
  return (
    <section>
      <Notice tone={HEALTH[health]} text={`\`${name}\` is ${health}${reason ? `: ${reason}` : "."}`} />
      <Links urls={urls} />
      {pods.length > 0 && (
        <div className="actions start">
          <button type="button" className="button" onClick={open("logs")}>
            <ScrollText /> Logs
          </button>
          <button type="button" className="button" onClick={open("terminal")}>
            <SquareTerminal /> Terminal
          </button>
        </div>
      )}
      <ul className="rows">
        {objects.map(({ object, health, reason, replicas, pods }) => (
          <li key={object}>
            <ToneIcon tone={HEALTH[health]} />
            <b>{object}</b>
            <span>{replicas ? `${replicas.ready}/${replicas.wanted} ready` : health}</span>
            {reason && <pre>{reason}</pre>}
            {pods.map((pod) => (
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
  const applying = useServer(({ run }) => run.phase === "applying");
  const { reply, error } = useReply<Json>("outputs", instance, applying);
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
