/** `next`, in which every part that equals the same part of `last` is that very one, so that it is not drawn again. */
export function share<T>(last: unknown, next: T): T {
  if (last === next) return next;
  if (typeof last !== "object" || typeof next !== "object" || !last || !next) return next;
  if (Array.isArray(last) !== Array.isArray(next)) return next;
  const before = Object.entries(last);
  const old = new Map(before);
  const parts = Object.entries(next).map(([key, part]): [string, unknown] => [
    key,
    share(old.get(key), part),
  ]);
  const isSame =
    parts.length === before.length &&
    parts.every(([key, part], index) => before[index]?.[0] === key && before[index][1] === part);
  if (isSame) return last as T;
  return (Array.isArray(next) ? parts.map(([, part]) => part) : Object.fromEntries(parts)) as T;
}
