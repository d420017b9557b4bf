// The full names of instances, such as `orders/worker`.

/** Whether `name` is `instance` or one of its children. */
export function isWithin(name: string | null, instance: string): boolean {
  return name === instance || (name?.startsWith(`${instance}/`) ?? false);
}

export const shortName = (name: string): string => name.slice(name.lastIndexOf("/") + 1);

export const parentOf = (name: string): string | null =>
  name.includes("/") ? name.slice(0, name.lastIndexOf("/")) : null;

/** Lists each item under its instance, and under every composite that has that one. */
export function byInstance<T>(items: T[], instanceOf: (item: T) => string | null): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    for (let name = instanceOf(item); name; name = parentOf(name)) {
      const group = groups.get(name);
      if (group) group.push(item);
      else groups.set(name, [item]);
    }
  }
  return groups;
}

/** What plans and reports list like instances, though no card stands for it. */
const NOT_INSTANCES = ["", "secrets", "vars", "outputs", "lodestate.lock"];

export const isInstance = (name: string): boolean => !NOT_INSTANCES.includes(name);
