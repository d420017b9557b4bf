// What the server sends about plans, runs and health. These are kept in step with the Rust types by hand.

import type { JsonValue as Json } from "./generated";

export type Action =
  "create" | "update" | "replace" | "adopt" | "patch" | "unpatch" | "run" | "record" | "delete" | "keep";

export interface Change {
  instance: string;
  action: Action;
  object: string;
  cluster: string;
  kind: string;
  namespace: string | null;
  name: string;
  notes: string[];
  fields: { path: string; before: Json; after: Json }[];
}

export interface Permits {
  adopt: boolean;
  replace: boolean;
  deleteData: boolean;
}

export interface Plan {
  id: number;
  /** The revision of the project that it was made for. */
  revision: number;
  permits: Permits;
  project: string;
  clusters: string[];
  destroy: boolean;
  changes: Change[];
  unchanged: number;
  warnings: string[];
  refusals: string[];
}

export interface Progress {
  state:
    | "working"
    | "trouble"
    | "unchanged"
    | "ready"
    | "applied"
    | "removed"
    | "failed"
    | "skipped"
    | "stopped";
  detail: string;
  written: number;
  urls: string[];
}

export interface Run {
  phase: "idle" | "planning" | "planned" | "applying" | "succeeded" | "failed";
  destroy: boolean;
  notice: string | null;
  error: string | null;
  warnings: string[];
  instances: Record<string, Progress>;
}

export type Health = "healthy" | "progressing" | "unknown" | "degraded" | "missing";

export interface InstanceStatus {
  name: string;
  health: Health;
  reason: string | null;
  urls: string[];
  objects: ObjectStatus[];
}

export interface ObjectStatus {
  object: string;
  health: Health;
  reason: string | null;
  replicas: { ready: number; wanted: number } | null;
  pods: { name: string; state: string; restarts: number; containers: string[] }[];
}

export interface Status {
  instances: InstanceStatus[];
  warnings: string[];
  error: string | null;
}
