// Fields that hold fields. One that is added exists only on the page until it is given a value.

import { Plus } from "lucide-react";
import { useContext, useState } from "react";
import { entries, field, own } from "../api/json";
import type { Json, Path, ShapeId } from "../api/types";
import { FormContext, isUnder } from "./context";
import { ANY } from "./control";
import { Field } from "./Field";

interface Props {
  path: Path;
  value: Json | undefined;
}

/** A group of more fields than this shows only the usual ones, and offers the rest in a menu. */
const FEW = 7;
const USUAL = [
  "image",
  "container",
  "fqdn",
  "port",
  "command",
  "environment",
  "replicas",
  "service",
  "route",
  "external",
  "context",
  "chart",
  "values",
];

export function Group({
  path,
  value,
  fields,
  required,
}: Props & { fields: Record<string, ShapeId>; required: string[] }) {
  const { diagnostics } = useContext(FormContext);
  const [added, setAdded] = useState<string[]>([]);
  const [wasEmpty] = useState(entries(value).length === 0);
  const known = Object.keys(fields);
  const usual = USUAL.filter((name) => known.includes(name));
  const opening = known.length <= FEW ? known : usual.length >= 2 ? usual : known.slice(0, wasEmpty ? 4 : 0);
  const faulty = diagnostics
    .filter((one) => isUnder(one, path))
    .flatMap((one) => one.path[path.length] ?? []);
  const written = entries(value).map(([name]) => name);
  const shown = [...new Set([...required, ...opening, ...written, ...faulty, ...added])];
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
          fresh={added.includes(name)}
        />
      ))}
      {rest.length > 0 && (
        <select
          className="more"
          aria-label={`More fields of ${path.at(-1) ?? "the instance"}`}
          value=""
          onChange={(event) => setAdded([...added, event.target.value])}
        >
          <option value="">{rest.length} more fields…</option>
          {rest.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
    </div>
  );
}

export function MapFields({ path, value, item }: Props & { item: ShapeId }) {
  const [added, setAdded] = useState<string>();
  const written = entries(value).map(([name]) => name);
  if (added !== undefined && written.includes(added)) setAdded(undefined);
  return (
    <div className="fields">
      {[...new Set([...written, ...(added ? [added] : [])])].map((name) => (
        <Field
          key={name}
          label={name}
          path={[...path, name]}
          shape={item}
          value={field(value, name)}
          fresh={name === added}
        />
      ))}
      <input
        className="more"
        placeholder="Add a key, then Enter"
        aria-label={`New key of ${path.at(-1)}`}
        onKeyDown={(event) => {
          if (event.key !== "Enter") return;
          event.preventDefault();
          setAdded(event.currentTarget.value.trim());
          event.currentTarget.value = "";
        }}
      />
    </div>
  );
}

export function List({ path, value, item }: Props & { item: ShapeId }) {
  const items: (Json | undefined)[] = Array.isArray(value) ? value : [];
  // The length that the list has once the new item is written.
  const [added, setAdded] = useState<number>();
  if (added !== undefined && added <= items.length) setAdded(undefined);
  return (
    <div className="fields items">
      {(added === undefined ? items : [...items, undefined]).map((one, index) => (
        <Field
          // biome-ignore lint/suspicious/noArrayIndexKey: an item's index is its address in the file
          key={index}
          label={`${index + 1}`}
          path={[...path, index]}
          shape={item}
          value={one}
          fresh={one === undefined}
        />
      ))}
      <button
        type="button"
        className="more"
        aria-label={`Add to ${path.at(-1)}`}
        onClick={() => setAdded(items.length + 1)}
      >
        <Plus /> Add an item
      </button>
    </div>
  );
}
