// What the server sends and accepts.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };
export type Path = (string | number)[];
export type Point = { x: number; y: number };
export type Positions = Record<string, Point>;

export interface Entity {
  id: string;
  color: string;
  extends: string[];
  includes: { field: string; types: string[] }[];
}

export interface Port {
  name: string;
  description: string;
  entity: Entity | null;
  required: boolean;
  multiple: boolean;
}

export interface Component {
  id: string;
  title: string;
  category: string;
  icon: string;
  description: string;
  composite: boolean;
  inputs: Port[];
  outputs: Port[];
}

export interface Instance {
  name: string;
  type: string;
  parent: string | null;
  /** What its file says under its name. For the child of a composite, that is the composite's file. */
  written: Json;
}

export interface Wire {
  from: string;
  output: string | null;
  to: string;
  input: string | null;
  sort: "input" | "default" | "reference" | "dependsOn";
}

export interface Diagnostic {
  message: string;
  help: string | null;
  location: { file: string; line: number } | null;
  instance: string | null;
  path: string[];
}

export interface Project {
  /** Counts the changes to the project's files. */
  revision: number;
  /** Counts every update, those of positions and history too. */
  serial: number;
  name: string;
  environment: string | null;
  sandbox: boolean;
  files: string[];
  /** The main file without its instances. */
  settings: Json;
  components: Component[];
  instances: Instance[];
  wires: Wire[];
  diagnostics: Diagnostic[];
  positions: Positions;
  canUndo: boolean;
  canRedo: boolean;
}

/** A place under an instance, or else under the root of a file, by default the main one. */
export interface Place {
  instance?: string;
  file?: string;
  path: Path;
}

export type Edit =
  | { op: "add"; name: string; type: string; positions: Positions }
  | { op: "rename"; instance: string; name: string }
  | { op: "delete"; instances: string[]; wires: Wire[] }
  | { op: "connect"; from: string; output: string; to: string; input: string; positions: Positions }
  | { op: "set"; place: Place; value: Json }
  | { op: "unset"; place: Place }
  | { op: "source"; place: Place; was: string; text: string }
  | { op: "move"; positions: Record<string, Point | null> }
  | { op: "undo" | "redo" };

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
