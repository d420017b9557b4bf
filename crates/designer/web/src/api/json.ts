import type { Json, JsonObject, Path } from "./types";

export function isObject(value: Json | undefined): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** An own field only: users choose keys, and one may be `constructor`. */
export function own<T>(record: Record<string, T> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

export function field(value: Json | undefined, key: string): Json | undefined {
  return isObject(value) ? own(value, key) : undefined;
}

export function valueAt(value: Json | undefined, path: Path): Json | undefined {
  return path.reduce<Json | undefined>(
    (part, step) =>
      typeof step === "string" ? field(part, step) : Array.isArray(part) ? part[step] : undefined,
    value,
  );
}

export function entries(value: Json | undefined): [string, Json][] {
  return isObject(value) ? Object.entries(value) : [];
}

export const keys = (value: Json | undefined): string[] => entries(value).map(([key]) => key);

/** A scalar as text. */
export const printed = (value: Json | undefined): string =>
  value === undefined || typeof value === "object" ? "" : String(value);

/** Whether this stands for a secret that the server keeps to itself. */
export function isConcealed(value: Json | undefined): boolean {
  return typeof value === "string" && /^\(secret-\d+\)$/.test(value);
}
