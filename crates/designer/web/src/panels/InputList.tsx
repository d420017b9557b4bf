import { X } from "lucide-react";
import type { Diagnostic, Port, Project } from "../api/types";
import { accepts } from "../canvas/cards";
import { isUnder } from "../form/context";
import { Problems } from "../form/Problems";
import { edit, remove } from "../state/edits";
import { tinted } from "../ui/Icon";
import { IconButton } from "../ui/IconButton";
import { Menu } from "../ui/Menu";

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
    const isWired = (name: string, output: Port) =>
      wires.some((wire) => wire.sort !== "default" && wire.from === name && wire.output === output.name);
    const fitting = sources.filter(({ name, output }) => accepts(port, output) && !isWired(name, output));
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
                <IconButton icon={X} label={`Disconnect ${wire.from}`} onClick={() => remove([], [wire])} />
              )}
            </span>
          ))}
          {(port.multiple || wires.every(({ sort }) => sort === "default")) && fitting.length > 0 && (
            <Menu
              label={`Connect ${port.name}`}
              prompt="Connect…"
              options={fitting.map(({ name, output }) => `${name}.${output.name}`)}
              onChoose={(source) => connect(port.name, source)}
            />
          )}
          {wires.length + fitting.length === 0 && <i>nothing fits yet</i>}
        </div>
        <Problems diagnostics={diagnostics.filter((one) => isUnder(one, ["inputs", port.name]))} />
      </div>
    );
  });
}
