// Fields that hold fields. One that is added exists only on the page until it is given a value.

import { Plus } from "lucide-react";
import { useContext, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { field, keys, own } from "../api/json";
import type { Json, Path, ShapeId } from "../api/types";
import { formerIndexes } from "../state/items";
import { AddKey } from "../ui/AddKey";
import { Menu } from "../ui/Menu";
import { FormContext, isUnder, useDraftedUnder } from "./context";
import { ANY } from "./control";
import { Field } from "./Field";
import { usualFields } from "./usual";

interface Props {
  path: Path;
  value: Json | undefined;
}

export function Group({
  path,
  value,
  fields,
  required,
}: Props & { fields: Record<string, ShapeId>; required: string[] }) {
  const { diagnostics } = useContext(FormContext);
  const drafted = useDraftedUnder(path).map(String);
  const known = Object.keys(fields);
  const faulty = diagnostics
    .filter((one) => isUnder(one, path))
    .flatMap((one) => one.path[path.length] ?? []);
  const [added, setAdded] = useState<string>();
  // A field that is shown stays in its place, also when it is emptied, so that none moves under the pointer.
  const [before, setBefore] = useState<string[]>([]);
  const wanted = [
    ...usualFields(known, required),
    ...keys(value),
    ...faulty,
    ...drafted,
    ...(added ? [added] : []),
  ];
  const shown = [
    ...new Set([...before.filter((name) => known.includes(name) || wanted.includes(name)), ...wanted]),
  ];
  if (shown.join() !== before.join()) setBefore(shown);
  const rest = known.filter((name) => !shown.includes(name)).sort();
  return (
    <div className="fields">
      {shown.map((name) => (
        <Field
          key={name}
          label={name}
          path={[...path, name]}
          shape={own(fields, name) ?? ANY}
          value={field(value, name)}
          required={required.includes(name)}
          fresh={name === added}
        />
      ))}
      {rest.length > 0 && (
        <Menu
          label={`More fields of ${path.at(-1) ?? "the instance"}`}
          prompt={`${rest.length} more fields…`}
          options={rest}
          onChoose={setAdded}
        />
      )}
    </div>
  );
}

/** `inherited` has the entries that count where this map has none. */
export function MapFields({ path, value, item, inherited }: Props & { item: ShapeId; inherited?: Json }) {
  const drafted = useDraftedUnder(path).map(String);
  const [added, setAdded] = useState<string[]>([]);
  const frame = useRef<HTMLDivElement>(null);
  const written = keys(value);
  if (added.some((name) => written.includes(name))) setAdded(added.filter((name) => !written.includes(name)));
  return (
    <div ref={frame} className="fields">
      {[...new Set([...keys(inherited), ...written, ...added, ...drafted])].map((name) => (
        <Field
          key={name}
          label={name}
          path={[...path, name]}
          shape={item}
          value={field(value, name)}
          fresh={added.includes(name)}
          inherited={field(inherited, name)}
          entry={field(inherited, name) === undefined}
        />
      ))}
      <AddKey
        placeholder="Add a key, then Enter"
        label={`New key of ${path.at(-1)}`}
        onLeave={(name) => setAdded([...added, name])}
        onEnter={(name) => {
          flushSync(() => setAdded([...added, name]));
          const own = `[data-field="${CSS.escape([...path, name].join("."))}"]`;
          frame.current
            ?.querySelector<HTMLElement>(`${own} :is(input, textarea, select, .cm-content)`)
            ?.focus();
        }}
      />
    </div>
  );
}

const NO_ITEMS: Json[] = [];

/** A number for each item that stays with it, and so does its focus. New items count on from `next`. */
function useIds(items: Json[]): { known: number[]; next: number } {
  const [last, setLast] = useState({ items, known: [...items.keys()], next: items.length });
  if (last.items === items) return last;
  let { next } = last;
  const known = formerIndexes(last.items, items).map((former) => last.known[former ?? -1] ?? next++);
  setLast({ items, known, next });
  return { known, next };
}

export function List({ path, value, item }: Props & { item: ShapeId }) {
  const items = Array.isArray(value) ? value : NO_ITEMS;
  const drafted = useDraftedUnder(path).map((index) => Number(index) + 1);
  // The length that the list has once the new item is written.
  const [added, setAdded] = useState<number>();
  if (added !== undefined && added <= items.length) setAdded(undefined);
  const ids = useIds(items);
  const filled = Math.max(items.length, ...drafted);
  return (
    <div className="fields items">
      {Array.from({ length: Math.max(filled, Math.min(added ?? 0, filled + 1)) }, (_, index) => (
        <Field
          key={ids.known[index] ?? ids.next + index - items.length}
          label={`${index + 1}`}
          path={[...path, index]}
          shape={item}
          value={items[index]}
          fresh={index + 1 === added}
          entry
        />
      ))}
      <button
        type="button"
        className="more"
        aria-label={`Add to ${path.at(-1)}`}
        onClick={() => setAdded(filled + 1)}
      >
        <Plus /> Add an item
      </button>
    </div>
  );
}
