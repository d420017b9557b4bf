import { Handle, type NodeProps, Position, useUpdateNodeInternals } from "@xyflow/react";
import { ChevronRight, CircleAlert, Layers } from "lucide-react";
import { createContext, memo, useContext, useEffect, useRef } from "react";
import { shortName } from "../state/names";
import { counted } from "../state/summary";
import { openScope } from "../state/view";
import { ComponentIcon, colorOf, tinted } from "../ui/Icon";
import { Prose } from "../ui/Prose";
import { Badges, HealthBadge } from "./Badges";
import type { CardData, CardNode } from "./cards";
import { WHOLE } from "./edges";
import { PortRow } from "./PortRow";

/** Whether cards leave out what cannot be read from afar. */
export const Bare = createContext(false);

/** Similar names differ at their ends, so a long one is cut in the middle. */
const TAIL = 8;

const Content = memo(function Content({ card, bare }: { card: CardData; bare: boolean }) {
  const { name, component, args, problems } = card;
  const short = shortName(name);
  const filled = new Map(card.filled);
  const state = card.gone ? "gone" : problems.length > 0 ? "invalid" : "";
  return (
    <article className={`card ${state}`} aria-label={name} style={tinted(colorOf(component))}>
      <Badges instance={name} />
      <header>
        <Handle id={WHOLE} type="target" position={Position.Left} isConnectable={false} className="whole" />
        <Handle id={WHOLE} type="source" position={Position.Right} isConnectable={false} className="whole" />
        {!bare && <ComponentIcon component={component} />}
        <div className="titles">
          <h3 title={name}>
            <span>{short.slice(0, -TAIL)}</span>
            {short.slice(-TAIL)}
          </h3>
          <p>{component?.title ?? card.type}</p>
        </div>
        <HealthBadge instance={name} />
      </header>
      {!bare && args.length > 0 && (
        <dl>
          {args.map(([key, value]) => (
            <div key={key}>
              <dt>{key}</dt>
              <dd title={value}>{value}</dd>
            </div>
          ))}
        </dl>
      )}
      {!bare && component && component.inputs.length + component.outputs.length > 0 && (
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
      {!bare && card.childCount > 0 && (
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
      {!bare && problems[0] && (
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
export function Card({ id, data }: NodeProps<CardNode>) {
  const bare = useContext(Bare);
  const measure = useUpdateNodeInternals();
  const wasBare = useRef(bare);
  useEffect(() => {
    if (wasBare.current && !bare) measure(id);
    wasBare.current = bare;
  }, [bare, id, measure]);
  return <Content card={data} bare={bare} />;
}
