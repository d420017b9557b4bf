import { useState } from "react";
import type { Wire } from "../api/types";
import { neighboursOf } from "../canvas/edges";
import { shortName } from "../state/names";
import { goTo } from "../state/view";
import { focusPanel } from "../ui/Panel";

const FEW = 8;

/** Links to what an instance needs, and to what needs it. */
export function Neighbours({ wires, instance }: { wires: Wire[]; instance: string }) {
  const { needs, neededBy } = neighboursOf(wires, instance);
  if (needs.length + neededBy.length === 0) return null;
  return (
    <div className="neighbours">
      <Names label="Needs" names={needs} />
      <Names label="Needed by" names={neededBy} />
    </div>
  );
}

function Names({ label, names }: { label: string; names: string[] }) {
  const [isAll, setAll] = useState(false);
  if (names.length === 0) return null;
  const visit = (name: string) => {
    goTo(name);
    focusPanel();
  };
  return (
    <nav aria-label={label}>
      <span>{label}</span>
      {names.slice(0, isAll ? undefined : FEW).map((name) => (
        <button key={name} type="button" className="chip" onClick={() => visit(name)}>
          {shortName(name)}
        </button>
      ))}
      {names.length > FEW && (
        <button type="button" className="chip" onClick={() => setAll(!isAll)}>
          {isAll ? "fewer" : `${names.length - FEW} more…`}
        </button>
      )}
    </nav>
  );
}
