import { Handle, Position } from "@xyflow/react";
import type { Port } from "../api/types";
import { useView } from "../state/view";
import { tinted } from "../ui/Icon";
import { accepts } from "./cards";

interface Props {
  instance: string;
  port: Port;
  side: "input" | "output";
  wired: boolean;
  byDefault?: string | null;
}

export function PortRow({ instance, port, side, wired, byDefault }: Props) {
  const fits = useView(({ dragged }) => {
    if (!dragged || dragged.side === side || dragged.instance === instance) return false;
    return side === "input" ? accepts(port, dragged.port) : accepts(dragged.port, port);
  });
  const editable = !instance.includes("/");
  const about = [port.entity?.id, port.description, byDefault && `Filled from ${byDefault} by default.`];
  const classes = ["port", side, wired && "wired", fits && "fits", port.multiple && "multiple"];
  return (
    <li
      className={classes.filter(Boolean).join(" ")}
      style={tinted(port.entity?.color)}
      title={about.filter(Boolean).join("\n")}
    >
      <Handle
        id={port.name}
        type={side === "input" ? "target" : "source"}
        position={side === "input" ? Position.Left : Position.Right}
        isConnectable={port.entity !== null && editable}
        data-port={`${side} ${port.name}`}
      />
      <span>
        {port.name}
        {side === "input" && port.required && !wired && editable && <b className="required">*</b>}
      </span>
    </li>
  );
}
