// Follows the items of a list through a change of it, since only their indexes address them.

import { valueAt } from "../api/json";
import type { Json, Path } from "../api/types";

/** For each item of `after`, the index that it had in `before`; none for a new one. */
export function formerIndexes(before: Json[], after: Json[]): (number | undefined)[] {
  const [old, now] = [before, after].map((items) => items.map((item) => JSON.stringify(item))) as [
    string[],
    string[],
  ];
  const free = new Set(old.keys());
  const take = (index: number | undefined) => (index !== undefined && free.delete(index) ? index : undefined);
  const kept = now.map((text, index) => (old[index] === text ? take(index) : undefined));
  const moved = now.map((text, index) => kept[index] ?? take([...free].find((other) => old[other] === text)));
  // What is left was edited in place, unless items have come or gone.
  return moved.map((former) => former ?? (old.length === now.length ? take([...free][0]) : undefined));
}

/** Where `path` of `before` leads in `after`. An item that is gone, or not yet written, comes after the last. */
export function followed(path: Path, before: Json | undefined, after: Json | undefined): Path {
  let [old, now] = [before, after];
  return path.map((step) => {
    let next = step;
    if (typeof step === "number" && Array.isArray(old) && old !== now) {
      const items = Array.isArray(now) ? now : [];
      const index = formerIndexes(old, items).indexOf(step);
      next = index >= 0 ? index : step < old.length ? items.length : Math.min(step, items.length);
    }
    [old, now] = [valueAt(old, [step]), valueAt(now, [next])];
    return next;
  });
}
