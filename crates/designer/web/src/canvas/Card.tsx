import { Handle, type NodeProps, Position } from "@xyflow/react";
import { ChevronRight, CircleAlert, Layers } from "lucide-react";
import { memo } from "react";
import { counted } from "../state/summary";
import { openScope, shortName } from "../state/view";
import { ComponentIcon, colorOf, tinted } from "../ui/Icon";
import { Prose } from "../ui/Prose";
import { Badges, HealthBadge } from "./Badges";
import type { CardData, CardNode } from "./cards";
import { WHOLE } from "./edges";
import { PortRow } from "./PortRow";

const Content = memo(function Content({ card }: { card: CardData }) {
  const { name, component, args, problems } = card;
  const filled = new Map(card.filled);
  const state = card.gone ? "gone" : problems.length > 0 ? "invalid" : "";
  return (
    <article className={`card ${state}`} aria-label={name} style={tinted(colorOf(component))}>
      <Badges instance={name} />
      <header>
        <Handle id={WHOLE} type="target" position={Position.Left} isConnectable={false} className="whole" />
        <Handle id={WHOLE} type="source" position={Position.Right} isConnectable={false} className="whole" />
        <ComponentIcon component={component} />
        <div className="titles">
          <h3>{shortName(name)}</h3>
          <p>{component?.title ?? card.type}</p>
        </div>
        <HealthBadge instance={name} />
      </header>
      {args.length > 0 && (
        <dl>
          {args.map(([key, value]) => (
            <div key={key}>
              <dt>{key}</dt>
              <dd title={value}>{value}</dd>
            </div>
          ))}
        </dl>
      )}
      {component && component.inputs.length + component.outputs.length > 0 && (
        <div className="ports">
          <ul>
            {component.inputs.map((port) => (
              <PortRow
                key={port.name}
                instance={name}
                port={port}
                side="input"
                wired={filled.has(port.name)}
                byDefault={filled.get(port.name)}
              />
            ))}
          </ul>
          <ul>
            {component.outputs.map((port) => (
              <PortRow
                key={port.name}
                instance={name}
                port={port}
                side="output"
                wired={card.used.includes(port.name)}
              />
            ))}
          </ul>
        </div>
      )}
      {card.childCount > 0 && (
        <button
          type="button"
          className="strip nodrag"
          onClick={(event) => {
            event.stopPropagation();
            openScope(name);
          }}
        >
          <Layers /> <span>Open {counted(card.childCount, "instance")}</span> <ChevronRight />
        </button>
      )}
      {problems[0] && (
        <p className="strip problem" title={problems.join("\n")}>
          <CircleAlert />
          <span>
            <Prose text={problems[0]} />
          </span>
          {problems.length > 1 && <b>+{problems.length - 1}</b>}
        </p>
      )}
    </article>
  );
});

/** A node's props change with every step of a drag, and its content need not be drawn again for that. */
export function Card({ data }: NodeProps<CardNode>) {
  return <Content card={data} />;
}
