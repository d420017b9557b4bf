// Completes `${{ references }}`, wherever in a text the caret is.

import { entries, field, keys } from "../api/json";
import type { Project, Schema } from "../api/types";
import { search } from "../state/search";
import { fieldsAt } from "./shapes";

export interface Knowledge {
  project: Project;
  schemaOf: (type: string) => Promise<Schema | undefined>;
}

export interface Suggestions {
  /** The part of the text that an option replaces. */
  from: number;
  to: number;
  options: { label: string; apply: string; info?: string }[];
  /** Whether the user is surely asking for one, so that Enter may take the first. */
  isWanted: boolean;
}

const MOST = 50;

async function pathsFor(typed: string, { project, schemaOf }: Knowledge, except?: string): Promise<string[]> {
  const layers = [
    project.settings,
    ...entries(field(project.settings, "environments")).map(([, layer]) => layer),
  ];
  const paths = ["vars", "secrets"].flatMap((section) =>
    layers.flatMap((layer) => keys(field(layer, section)).map((name) => `${section}.${name}`)),
  );
  const outputs = new Map(project.components.map(({ id, outputs }) => [id, outputs]));
  const [root, ...steps] = typed.split(".");
  for (const { name, parent, type } of project.instances) {
    if (parent || name === except) continue;
    const schema = name === root && steps.length > 0 ? (await schemaOf(type))?.["x-outputs"] : undefined;
    paths.push(...(outputs.get(type) ?? []).map((port) => `${name}.${port.name}`));
    if (!schema) continue;
    for (const above of [steps.slice(0, -1), steps]) {
      paths.push(...[...fieldsAt(schema, above).keys()].map((last) => [name, ...above, last].join(".")));
    }
  }
  return [...new Set([...paths, "project.name", "env.name"])];
}

/** `except` is the instance that the text belongs to, which cannot refer to itself. */
export async function referencesAt(
  text: string,
  caret: number,
  knowledge: Knowledge,
  except?: string,
): Promise<Suggestions | undefined> {
  const line = text.slice(text.lastIndexOf("\n", caret - 1) + 1, caret);
  const opening = /(?<!\$)\$(?:\{\{ *([\w./-]*)|\{?)$/.exec(line);
  if (!opening) return undefined;
  const typed = opening[1];
  const rest = typed === undefined ? "" : (/^[\w./-]* *\}\}/.exec(text.slice(caret))?.[0] ?? "");
  const paths = search(await pathsFor(typed ?? "", knowledge, except), typed ?? "", (path) => [path]);
  return {
    from: caret - opening[0].length,
    to: caret + rest.length,
    options: paths.slice(0, MOST).map((path) => ({ label: path, apply: `\${{ ${path} }}` })),
    isWanted: typed !== undefined,
  };
}
