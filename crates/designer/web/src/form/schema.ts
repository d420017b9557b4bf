// Reads a JSON Schema as far as a form needs to.

import { isObject, own } from "../api/json";
import type { Json } from "../api/types";

export interface Schema {
  $ref?: string;
  $defs?: Record<string, Schema>;
  type?: string | string[];
  description?: string;
  format?: string;
  default?: Json;
  const?: Json;
  enum?: Json[];
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  items?: Schema;
  anyOf?: Schema[];
  oneOf?: Schema[];
  allOf?: Schema[];
}

export type Shape = { description?: string; default?: Json } & (
  | { kind: "text"; types: string[]; secret: boolean }
  | { kind: "choice"; options: Json[] }
  | { kind: "group"; properties: Record<string, Schema>; required: string[] }
  | { kind: "map" | "list"; item: Schema }
  | { kind: "yaml" }
);

/** Composites bring their own schemas, and one may refer to itself. */
const DEEPEST = 16;

function merge(base: Schema, over: Schema): Schema {
  const properties =
    base.properties || over.properties ? { ...over.properties, ...base.properties } : undefined;
  return { ...base, ...over, properties, required: [...(base.required ?? []), ...(over.required ?? [])] };
}

/** Each form that a value may take, with references and unions resolved. */
function alternatives(root: Schema, schema: Schema, depth = 0): Schema[] {
  if (depth > DEEPEST) return [{}];
  const { $ref, anyOf, oneOf, allOf, ...rest } = schema;
  const name = $ref?.replace("#/$defs/", "");
  const resolve = (inner: Schema) => alternatives(root, inner, depth + 1);
  // Native Kubernetes fields are merged over generated ones, so none of them is required.
  const target = name
    ? { ...own(root.$defs, name), ...(name.startsWith("io.k8s.") && { required: [] }) }
    : null;
  const factors = [
    target && resolve(target),
    (anyOf ?? oneOf)?.flatMap(resolve),
    ...(allOf ?? []).map(resolve),
  ];
  return factors
    .reduce<Schema[]>(
      (all, factor) => (factor ? all.flatMap((over) => factor.map((base) => merge(base, over))) : all),
      [rest],
    )
    .filter(({ type, const: only }) => type !== "null" && only !== null);
}

const typesOf = (schema: Schema) => [schema.type ?? []].flat().filter((type) => type !== "null");

function optionsOf(schema: Schema): Json[] | undefined {
  if (schema.const !== undefined) return [schema.const];
  return (
    schema.enum?.filter((option) => option !== null) ??
    (typesOf(schema).join() === "boolean" ? [true, false] : undefined)
  );
}

function scalar(forms: Schema[], value: Json | undefined): Shape {
  const options = forms.flatMap((form) => optionsOf(form) ?? []);
  if (forms.every(optionsOf) && (value === undefined || value === null || options.includes(value))) {
    return { kind: "choice", options };
  }
  return {
    kind: "text",
    types: forms.flatMap(typesOf),
    secret: forms.some(({ format }) => format === "password"),
  };
}

function object(forms: Schema[], value: Json | undefined): Shape {
  const keys = isObject(value) ? Object.keys(value) : [];
  const form =
    forms.find(({ properties }) => properties && keys.every((key) => own(properties, key))) ?? forms[0];
  if (form?.properties) return { kind: "group", properties: form.properties, required: form.required ?? [] };
  const item = form?.additionalProperties;
  return typeof item === "object" && Object.keys(item).length > 0 ? { kind: "map", item } : { kind: "yaml" };
}

/** How to edit `value`: in the form that it has, or while it has none, in the simplest one allowed. */
export function shapeOf(root: Schema, schema: Schema, value: Json | undefined): Shape {
  const forms = alternatives(root, schema);
  const about = { description: forms[0]?.description, default: forms[0]?.default };
  const objects = forms.filter((form) => typesOf(form).includes("object") || form.properties);
  const list = forms.find((form) => typesOf(form).includes("array"));
  const scalars = forms.filter(
    (form) => optionsOf(form) || typesOf(form).some((type) => type !== "object" && type !== "array"),
  );
  const unset = value === undefined || value === null;
  if (Array.isArray(value) || (unset && scalars.length + objects.length === 0)) {
    return { ...about, ...(list?.items ? { kind: "list", item: list.items } : { kind: "yaml" }) };
  }
  if (isObject(value) || (unset && scalars.length === 0)) return { ...about, ...object(objects, value) };
  return {
    ...about,
    ...(scalars.length > 0 ? scalar(scalars, value) : { kind: "text", types: [], secret: false }),
  };
}

/** What typed text stands for. It is a number only where one is allowed, and where nothing is lost. */
export function typed(text: string, types: string[]): Json {
  const allows = (...wanted: string[]) => types.length === 0 || wanted.some((type) => types.includes(type));
  if (allows("integer", "number") && Number.isFinite(Number(text)) && String(Number(text)) === text)
    return Number(text);
  if (allows("boolean") && (text === "true" || text === "false")) return text === "true";
  return text;
}
