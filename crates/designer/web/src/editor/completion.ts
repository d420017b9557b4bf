// Completes the keys and values of a project file, in any part of it.

import { isMap, isScalar, isSeq, parseDocument } from "yaml";
import { printed } from "../api/json";
import type { Path, Place, ResolvedSchema } from "../api/types";
import { type Knowledge, referencesAt, type Suggestions } from "./references";
import { choicesAt, fieldsAt } from "./shapes";

type Options = Suggestions["options"];

/** Put in at the caret, so that the parser says where that is. */
const MARK = "lodestate-caret";

interface Spot {
  path: Path;
  /** If a key is being typed, the others of its map. */
  siblings?: string[];
}

function find(node: unknown, path: Path): Spot | undefined {
  if (isScalar(node)) return node.value === MARK ? { path } : undefined;
  if (isSeq(node)) return node.items.map((item, index) => find(item, [...path, index])).find(Boolean);
  if (!isMap(node)) return undefined;
  const names = node.items.map(({ key }) => String(key));
  if (names.includes(MARK)) return { path, siblings: names };
  return node.items.map(({ value }, index) => find(value, [...path, names[index] ?? ""])).find(Boolean);
}

const plain = (labels: string[]): Options => labels.map((label) => ({ label, apply: label }));

/** `path` starts at the root of a file, and `type` is that of the instance in it. */
async function optionsAt(
  { path, siblings }: Spot,
  type: string,
  { project, schemaOf }: Knowledge,
): Promise<Options> {
  const [section, instance, part, port] = path;
  const inside = section === "instances" ? part : undefined;
  const inputs = project.components.find(({ id }) => id === type)?.inputs ?? [];
  const others = project.instances.filter(({ parent, key }) => !parent && key !== instance);
  let [schema, rest]: [ResolvedSchema | undefined, Path] = [project.syntax.schema, path];
  if (inside === "args") [schema, rest] = [(await schemaOf(type))?.["x-resolved"], path.slice(3)];
  if (!schema) return [];

  const fields: [string, string | undefined][] =
    inside === "inputs" && port === undefined
      ? inputs.map(({ name, description }) => [name, description])
      : [...fieldsAt(schema, rest)].map(([name, shape]) => [name, shape?.description?.split("\n\n")[0]]);
  const asKeys = fields
    .filter(([name]) => !siblings?.includes(name))
    .map(([name, info]) => ({ label: name, apply: `${name}: `, info }));
  if (siblings) return asKeys;

  if (inside === "type") return plain(project.components.map(({ id }) => id));
  if (inside === "dependsOn" || section === "defaults") return plain(others.map(({ name }) => name));
  if (inside === "inputs") {
    const entity = inputs.find(({ name }) => name === port)?.entity?.id ?? "";
    const givers = project.components.filter(({ outputs }) =>
      outputs.some(({ acceptedAs }) => acceptedAs.includes(entity)),
    );
    return plain(
      others.filter((other) => givers.some(({ id }) => id === other.type)).map(({ name }) => name),
    );
  }
  // What follows a dash may yet become the first key of a map.
  return [...plain(choicesAt(schema, rest).map(printed)), ...(typeof path.at(-1) === "number" ? asKeys : [])];
}

/** `text` is the YAML at `place`. */
export async function completeAt(
  text: string,
  caret: number,
  place: Place,
  knowledge: Knowledge,
): Promise<Suggestions | undefined> {
  const references = await referencesAt(text, caret, knowledge, place.instance);
  if (references) return references;
  const line = text.slice(text.lastIndexOf("\n", caret - 1) + 1, caret);
  const word = /[\w./-]*$/.exec(line)?.[0] ?? "";
  const tail = /^[\w./-]*/.exec(text.slice(caret))?.[0] ?? "";
  const [from, to] = [caret - word.length, caret + tail.length];
  const hasColon = text[to] === ":";
  const isAlone = line.trim() === word;
  const marked = parseDocument(
    text.slice(0, from) + MARK + (isAlone && !hasColon ? ":" : "") + text.slice(to),
  );
  const owner = knowledge.project.instances.find(({ name }) => name === place.instance);
  const base = owner ? ["instances", owner.key, ...place.path] : place.path;
  const spot = find(marked.contents, base);
  if (!spot) return undefined;
  const written = base.length <= 2 ? marked.getIn([...spot.path.slice(base.length, 2), "type"]) : undefined;
  const options = await optionsAt(spot, String(written ?? owner?.type), knowledge);
  return {
    from,
    to,
    options: hasColon ? options.map((option) => ({ ...option, apply: option.label })) : options,
    isWanted: word !== "",
  };
}
