// Chooses the control that edits a value, from the shape that the server resolved for its place.

import { isObject, own } from "../api/json";
import type { Form, Json, ObjectShape, ShapeId, Shapes } from "../api/types";

export type Control = { description?: string; default?: Json } & (
  | { kind: "text"; texts: boolean; numbers: boolean; booleans: boolean; secret: boolean }
  | { kind: "choice"; options: Json[] }
  | { kind: "group"; fields: ObjectShape["fields"]; required: string[] }
  | { kind: "map" | "list"; item: ShapeId }
  | { kind: "yaml" }
);

/** The first of any table of shapes takes every value. */
export const ANY: ShapeId = 0;

function optionsOf(form: Form): Json[] | undefined {
  if (form.kind === "enum") return form.of;
  return form.kind === "bool" ? [true, false] : undefined;
}

function scalarControl(forms: Form[], secret: boolean, value: Json | undefined): Control {
  if (forms.length === 0) return { kind: "text", texts: true, numbers: true, booleans: true, secret };
  const options = forms.flatMap((form) => optionsOf(form) ?? []);
  if (forms.every(optionsOf) && (value === undefined || value === null || options.includes(value))) {
    return { kind: "choice", options };
  }
  const hasOption = (type: string) => options.some((option) => typeof option === type);
  return {
    kind: "text",
    texts: forms.some(({ kind }) => kind !== "number" && kind !== "bool"),
    numbers: hasOption("number") || forms.some(({ kind }) => kind === "number" || kind === "quantity"),
    booleans: hasOption("boolean"),
    secret,
  };
}

function objectControl(shapes: Shapes, objects: ObjectShape[], value: Json | undefined): Control {
  const keys = isObject(value) ? Object.keys(value) : [];
  const hasFields = ({ fields }: ObjectShape) => Object.keys(fields).length > 0;
  const fits = (object: ObjectShape) =>
    hasFields(object) && keys.every((key) => own(object.fields, key) !== undefined);
  const object = objects.find(fits) ?? objects[0];
  if (!object) return { kind: "yaml" };
  if (hasFields(object)) return { kind: "group", fields: object.fields, required: object.required };
  return object.rest === null || shapes[object.rest]?.any
    ? { kind: "yaml" }
    : { kind: "map", item: object.rest };
}

/** How to edit `value`: in the form that it has, or while it has none, in the simplest one allowed. */
export function controlOf(shapes: Shapes, id: ShapeId, value: Json | undefined): Control {
  const shape = shapes[id];
  const about = { description: shape?.description ?? undefined, default: shape?.default ?? undefined };
  const forms = shape?.choices.map(({ form }) => form) ?? [];
  const objects = forms.flatMap((form) => (form.kind === "object" ? [form.of] : []));
  const list = forms.find((form) => form.kind === "list");
  const scalars = forms.filter(({ kind }) => kind !== "object" && kind !== "list");
  const unset = value === undefined || value === null;
  if (Array.isArray(value ?? shape?.default) || (unset && scalars.length + objects.length === 0)) {
    return { ...about, ...(list ? { kind: "list", item: list.of } : { kind: "yaml" }) };
  }
  if (isObject(value) || (unset && scalars.length === 0)) {
    return { ...about, ...objectControl(shapes, objects, value) };
  }
  return { ...about, ...scalarControl(scalars, shape?.secret ?? false, value) };
}

const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)$/;

/**
 * What typed text stands for in a field that had the value `before`. Where text is allowed too, it
 * is a number only if nothing is lost, and if the file did not have a number in quotes there.
 */
export function typed(
  text: string,
  { texts, numbers, booleans }: Control & { kind: "text" },
  before?: Json,
): Json {
  const scalar = (written: string): Json | undefined => {
    const word = written.trim();
    if (booleans && (word === "true" || word === "false")) return word === "true";
    if (!numbers || !NUMBER.test(word) || Math.abs(Number(word)) > Number.MAX_SAFE_INTEGER) return undefined;
    return !texts || String(Number(word)) === word ? Number(word) : undefined;
  };
  const wasQuoted = texts && typeof before === "string" && scalar(before) !== undefined;
  return wasQuoted ? text : (scalar(text) ?? text);
}
