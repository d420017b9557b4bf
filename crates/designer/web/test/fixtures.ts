// Small stand-ins for what the server sends.

import type {
  Change,
  Component,
  Form,
  Instance,
  InstanceStatus,
  Json,
  Plan,
  Port,
  Project,
  Run,
  Schema,
  Shape,
  Status,
} from "../src/api/types";

const shape = (...forms: Form[]): Shape => ({
  any: forms.length === 0,
  nullable: false,
  secret: false,
  native: false,
  description: null,
  default: null,
  choices: forms.map((form) => ({ form })),
});
const object = (fields: Record<string, number>, rest: number | null = null): Shape =>
  shape({ kind: "object", of: { fields, required: [], rest } });

const shapes = [
  shape(),
  shape({ kind: "text" }),
  shape({ kind: "enum", of: ["Always", "Never"] }),
  object({ image: 1, imagePullPolicy: 2 }),
  shape({ kind: "list", of: 3 }),
  object({ container: 3, containers: 4, replicas: 1 }),
  object({ host: 1, port: 1 }),
  object({ service: 6 }),
  object({ type: 1, args: 0, inputs: 0, timeout: 1 }),
  object({}, 8),
  object({ name: 1, instances: 9 }),
];

export const schema: Schema = { "x-resolved": { shapes, root: 5 }, "x-outputs": { shapes, root: 7 } };

const service = (name: string): Port => ({
  name,
  description: "",
  entity: { id: "service", color: "#000000", extends: [], includes: [] },
  acceptedAs: ["service"],
  required: false,
  multiple: false,
});

const workload: Component = {
  id: "workload",
  title: "Workload",
  category: "",
  icon: "",
  description: "",
  composite: false,
  inputs: [service("calls")],
  outputs: [service("service")],
};

export const instance = (name: string, written: Json = {}): Instance => ({
  name,
  key: name,
  type: "workload",
  parent: null,
  written,
});

export const project = (more: Partial<Project> = {}): Project => ({
  revision: 1,
  serial: 1,
  name: "shop",
  environment: null,
  environments: [],
  sandbox: false,
  names: [],
  files: ["lodestate.yaml"],
  settings: { vars: { tag: "a" }, environments: { prod: { secrets: { token: {} } } } },
  syntax: { schema: { shapes, root: 10 }, instance: 8, settings: [] },
  components: [workload],
  instances: [instance("web"), instance("api")],
  wires: [],
  diagnostics: [],
  positions: {},
  canUndo: false,
  canRedo: false,
  ...more,
});

export const change = (action: Change["action"], notes: string[] = []): Change => ({
  instance: "web",
  action,
  object: "Service web",
  cluster: "home",
  kind: "Service",
  namespace: null,
  name: "web",
  notes,
  fields: [],
});

const permits = {
  adopt: false,
  replace: false,
  deleteData: false,
  reset: false,
  force: false,
  resetVars: false,
  repin: false,
};

export const plan = (more: Partial<Plan>): Plan => ({
  id: 1,
  madeAt: "2020-01-01T10:30:00Z",
  revision: 1,
  permits,
  project: "shop",
  clusters: [],
  destroy: false,
  hasChanges: false,
  isFirst: false,
  changes: [],
  bookkeeping: [],
  unchanged: 0,
  warnings: [],
  refusals: [],
  refusalCodes: [],
  ...more,
});

export const run = (more: Partial<Run>): Run => ({
  phase: "idle",
  destroy: false,
  rollback: null,
  operation: null,
  permits,
  notice: null,
  error: null,
  warnings: [],
  instances: {},
  changes: null,
  notReached: [],
  isInterrupted: false,
  lastApply: null,
  ...more,
});

export const status = (
  healths: Record<string, InstanceStatus["health"]>,
  more: Partial<Status> = {},
): Status => ({
  isKnown: true,
  appliedAt: "2020-01-01T10:00:00Z",
  instances: Object.entries(healths).map(([name, health]) => ({
    name,
    type: "",
    health,
    reason: null,
    replicas: null,
    images: [],
    urls: [],
    objects: [],
  })),
  kept: [],
  warnings: [],
  error: null,
  ...more,
});
