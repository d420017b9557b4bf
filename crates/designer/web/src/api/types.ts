// What the server sends and accepts.

import type { JsonValue, Place, Point } from "./generated";

export type * from "./generated";

export type Json = JsonValue;
export type JsonObject = { [key: string]: Json };
export type Path = Place["path"];
export type Positions = Record<string, Point>;
