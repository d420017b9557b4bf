// Which environments have values of their own, and which of them counts.

import { entries, field, isConcealed, printed, valueAt } from "../api/json";
import type { Json, Path, Project } from "../api/types";

/** The entry of `environments` that holds for the chosen one: its own, or the longest pattern that fits. */
export function layerOf({ environment, environments }: Project): string | undefined {
  if (environment === null) return undefined;
  const fits = (pattern: string) => {
    const [start = "", end] = pattern.split("*");
    return (
      end !== undefined &&
      environment.length >= pattern.length &&
      environment.startsWith(start) &&
      environment.endsWith(end)
    );
  };
  return (
    environments.find((name) => name === environment) ??
    environments.filter(fits).sort((one, other) => other.length - one.length)[0]
  );
}

const spelt = (value: Json | undefined): string =>
  printed(value) && !isConcealed(value) ? ` \`${printed(value)}\`` : "";

/** For a shared setting, the environments that it does not count in. */
export function overrides({ settings }: Project, path: Path): string | undefined {
  if (path.length !== (path[0] === "namespace" ? 1 : 2)) return undefined;
  const others = entries(field(settings, "environments")).flatMap(([name, layer]) => {
    const value = valueAt(layer, path);
    return value === undefined ? [] : [`${name} has its own${spelt(value) && ":"}${spelt(value)}`];
  });
  return others.length > 0 ? `${others.join("; ")}.` : undefined;
}

/** For an arg that is one var, what that is in the chosen environment. */
export function varValue(project: Project, value: Json | undefined): string | undefined {
  const name = /^\$\{\{\s*vars\.([\w-]+)\s*\}\}$/.exec(printed(value))?.[1];
  const layer = layerOf(project);
  if (!name || !layer) return undefined;
  const text = spelt(
    valueAt(project.settings, ["environments", layer, "vars", name]) ??
      valueAt(project.settings, ["vars", name]),
  );
  return text ? `The file makes that${text} in ${project.environment}. Change it under Project.` : undefined;
}
