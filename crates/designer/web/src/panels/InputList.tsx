import { X } from "lucide-react";
import type { Diagnostic, Port, Project } from "../api/types";
import { accepts } from "../canvas/cards";
import { isUnder } from "../form/context";
import { Problems } from "../form/Problems";
import { edit } from "../state/server";
import { tinted } from "../ui/Icon";
import { IconButton } from "../ui/IconButton";

interface Props {
  project: Project;
  instance: string;
  ports: Port[];
  diagnostics: Diagnostic[];
}

/** An instance's inputs, to wire without dragging. */
export function InputList({ project, instance, ports, diagnostics }: Props) {
  const sources = project.instances
    .filter(({ name, parent }) => !parent && name !== instance)
    .flatMap(({ name, type }) =>
      (project.components.find(({ id }) => id === type)?.outputs ?? []).map((output) => ({ name, output })),
    );
  const connect = (input: string, source: string) => {
    const [from = "", output = ""] = source.split(".");
    void edit({ op: "connect", from, output, to: instance, input, positions: {} });
  };
  return ports.map((port) => {
    const wires = project.wires.filter(({ to, input }) => to === instance && input === port.name);
    const fitting = sources.filter(({ output }) => accepts(port, output));
    return (
      <div key={port.name} className="input-port" style={tinted(port.entity?.color)}>
        <span title={`${port.entity?.id}\n${port.description}`}>
          {port.name}
          {port.required && <b className="required">*</b>}
        </span>
        <div>
          {wires.map((wire) => (
            <span key={`${wire.from}.${wire.output}`} className="chip">
              {wire.from}
              {wire.sort === "default" ? (
                <i>by default</i>
              ) : (
                <IconButton
                  icon={X}
                  label={`Disconnect ${wire.from}`}
                  onClick={() => edit({ op: "delete", instances: [], wires: [wire] })}
                />
              )}
            </span>
          ))}
          {(port.multiple || wires.every(({ sort }) => sort === "default")) && fitting.length > 0 && (
            <select
              className="more"
              aria-label={`Connect ${port.name}`}
              value=""
              onChange={(event) => connect(port.name, event.target.value)}
            >
              <option value="">Connect…</option>
              {fitting.map(({ name, output }) => (
                <option key={`${name}.${output.name}`}>{`${name}.${output.name}`}</option>
              ))}
            </select>
          )}
          {wires.length + fitting.length === 0 && <i>nothing fits yet</i>}
        </div>
        <Problems diagnostics={diagnostics.filter((one) => isUnder(one, ["inputs", port.name]))} />
      </div>
    );
  });
}
