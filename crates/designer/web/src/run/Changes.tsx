import { ChevronRight } from "lucide-react";
import { useState } from "react";
import { stringify } from "yaml";
import type { Change, Json } from "../api/types";
import { isWithin } from "../state/names";
import { ACTIONS } from "../state/summary";
import { useView } from "../state/view";
import { Prose } from "../ui/Prose";

/** Changes by instance: all of them, or if they `follow` the selection, those of the selected card. */
export function Changes({ changes, follow }: { changes: Change[]; follow?: boolean }) {
  const selected = useView((view) => (follow ? view.selected : null));
  const own = selected ? changes.filter(({ instance }) => isWithin(instance, selected)) : [];
  const shown = own.length > 0 ? own : changes;
  return (
    <>
      {shown.length < changes.length && (
        <button type="button" className="more" onClick={() => useView.setState({ selected: null })}>
          Show all {changes.length} changes
        </button>
      )}
      {[...Map.groupBy(shown, ({ instance }) => instance)].map(([instance, group]) => (
        <section key={instance} className="changes">
          <h4>{instance}</h4>
          {group.map((change) => (
            <ObjectChange key={`${change.cluster} ${change.object} ${change.action}`} change={change} />
          ))}
        </section>
      ))}
    </>
  );
}

function ObjectChange({ change }: { change: Change }) {
  const [open, setOpen] = useState(change.action !== "create" || change.fields.length === 0);
  const { sign, tone } = ACTIONS[change.action];
  const empty = change.fields.length === 0;
  return (
    <div className="object">
      <button
        type="button"
        className="fold"
        aria-expanded={open}
        disabled={empty}
        title={`${change.action} on ${change.cluster}`}
        onClick={() => setOpen(!open)}
      >
        <span className={`badge ${tone}`}>{sign}</span>
        <b>{change.kind}</b>
        <span className="object-name">
          {change.namespace ? `${change.namespace}/${change.name}` : change.name}
        </span>
        {!empty && <ChevronRight />}
      </button>
      {open && change.notes.length > 0 && (
        <p className="notes">
          <Prose text={change.notes.join("; ")} />
        </p>
      )}
      {open && !empty && (
        <div className="diff">
          {change.fields.map(({ path, before, after }) => (
            <div key={path}>
              <p>{path}</p>
              {before !== null && <del>{lines("−", before)}</del>}
              {after !== null && <ins>{lines("+", after)}</ins>}
            </div>
          ))}
        </div>
      )}
    </div>
  );
}

function lines(sign: string, value: Json): string {
  // A list's dashes would read as removals.
  const flat = Array.isArray(value) && value.every((item) => typeof item !== "object");
  return stringify(value, {
    lineWidth: 0,
    collectionStyle: flat ? "flow" : "any",
    flowCollectionPadding: false,
  })
    .trimEnd()
    .replace(/^/gm, `${sign} `);
}
