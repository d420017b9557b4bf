// Where in a text its errors are.

import { isMap, isNode, isSeq, parseDocument } from "yaml";
import type { Place, Project } from "../api/types";

export interface Mark {
  from: number;
  to: number;
  message: string;
}

/** The range of the last key or item on `path` that is written, and how many steps lead to it. */
function reach(
  node: unknown,
  [step, ...rest]: string[],
): { range: [number, number]; depth: number } | undefined {
  const pair = isMap(node) ? node.items.find(({ key }) => String(key) === step) : undefined;
  const item = isSeq(node) ? node.items[Number(step)] : undefined;
  const head = pair?.key ?? item;
  if (step === undefined || !isNode(head) || !head.range) return undefined;
  const deeper = reach(pair?.value ?? item, rest);
  return { range: deeper?.range ?? [head.range[0], head.range[1]], depth: (deeper?.depth ?? 0) + 1 };
}

function lineRange(text: string, line: number): [number, number] {
  const lines = text.split("\n").slice(0, line);
  const end = lines.join("\n").length;
  return [end - (lines.at(-1) ?? "").trimStart().length, end];
}

/** The syntax errors of `text`, which stands at `place`, or else what the loader has found there. */
export function marksIn(text: string, place: Place, project: Project): Mark[] {
  const document = parseDocument(text, { prettyErrors: false });
  const within = (at: number) => Math.min(at, text.length);
  if (document.errors.length > 0) {
    return document.errors.map(({ pos: [from, to], message }) => ({
      from: within(from),
      to: within(to),
      message,
    }));
  }
  const keyOf = (name?: string | null) =>
    project.instances.find((it) => it.name === name?.split("/")[0])?.key;
  const owner = keyOf(place.instance);
  const base = [...(owner ? ["instances", owner] : []), ...place.path.map(String)];
  const marks = project.diagnostics.flatMap(({ instance, path, location, message, help }): Mark[] => {
    const key = keyOf(instance);
    const whole = key ? ["instances", key, ...(instance?.includes("/") ? [] : path)] : [];
    const isHere = key !== undefined && base.every((step, index) => whole[index] === step);
    const found = isHere ? reach(document.contents, whole.slice(base.length)) : undefined;
    // Lines are the last resort: they move as the user types, and where a hidden credential has several.
    let range = found && found.depth + base.length >= 2 ? found.range : undefined;
    if (!range && isHere && base.length >= 2) range = lineRange(text, 1);
    if (!range && place.file && location?.file.endsWith(place.file)) range = lineRange(text, location.line);
    return range ? [{ from: range[0], to: range[1], message: help ? `${message}\n${help}` : message }] : [];
  });
  // The members of a `forEach` say the same.
  return [...new Map(marks.map((mark) => [JSON.stringify(mark), mark])).values()];
}
