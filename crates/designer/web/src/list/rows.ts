// The lines of the list view, and which of them a filter lets through.

import type { Component, Diagnostic, Instance, Status } from "../api/types";
import { search } from "../state/search";
import { CONDITIONS, type Condition } from "../state/summary";
import type { Survey } from "../state/survey";

export interface Row {
  name: string;
  type: string;
  title: string;
  component: Component | undefined;
  condition: Condition | undefined;
  /** Its first error, why it is not healthy, or how many pods are ready. */
  detail: string;
  isInvalid: boolean;
  isChanged: boolean;
}

export const FILTERS = {
  All: (): boolean => true,
  "Needs attention": ({ condition, isInvalid }: Row): boolean =>
    isInvalid || (condition !== undefined && !["good", "quiet"].includes(CONDITIONS[condition])),
  Changed: ({ isChanged }: Row): boolean => isChanged,
};

export type Filter = keyof typeof FILTERS;

export function rowsOf(
  instances: Instance[],
  components: Component[],
  problemsOf: (instance: Instance) => Diagnostic[],
  known: Survey,
  status: Status | null,
): Row[] {
  const types = new Map(components.map((component) => [component.id, component]));
  const live = new Map(known.blindness ? [] : status?.instances.map((instance) => [instance.name, instance]));
  return instances.map((instance) => {
    const { name, type } = instance;
    const [problem] = problemsOf(instance);
    const { reason, replicas } = live.get(name) ?? {};
    return {
      name,
      type,
      title: types.get(type)?.title ?? type,
      component: types.get(type),
      condition: known.condition(name),
      detail:
        problem?.message ??
        reason ??
        known.kept(name)[0]?.object ??
        (replicas ? `${replicas.ready}/${replicas.wanted} ready` : ""),
      isInvalid: problem !== undefined,
      isChanged: known.changes(name).length > 0,
    };
  });
}

export const filtered = (rows: Row[], query: string, filter: Filter): Row[] =>
  search(rows.filter(FILTERS[filter]), query, ({ name, type, title, condition }) => [
    name,
    type,
    title,
    condition ?? "",
  ]);
