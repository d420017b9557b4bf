// What the server sends and accepts.

import type { JsonValue, Place, Point, ResolvedSchema } from "./generated";

export type * from "./generated";

export type Json = JsonValue;
export type JsonObject = { [key: string]: Json };
export type Path = Place["path"];
export type Positions = Record<string, Point>;

/** The shapes of a component's args, and of its outputs if it is a unit. */
export interface Schema {
  "x-resolved": ResolvedSchema;
  "x-outputs": ResolvedSchema | null;
}
