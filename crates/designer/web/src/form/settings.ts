// The schemas of what any instance, and the project itself, may set.

import type { Schema } from "./schema";

const text = (description: string): Schema => ({ type: "string", description });

export const INSTANCE_SETTINGS: Record<string, Schema> = {
  dependsOn: {
    type: "array",
    items: { type: "string" },
    description: "Instances to wait for, without using them.",
  },
  timeout: text("How long it may take to become ready, such as `5m`."),
  failAfter: text("How long a crash loop may last."),
  wait: { type: "boolean", default: true, description: "Whether an apply waits for it to be ready." },
  protect: { type: "boolean", default: false, description: "Whether deleting its objects is refused." },
  renamedFrom: text("The name that its objects and stored values were made under."),
  ignoreFields: { description: "Fields that others may change: a list of `{kind, name, paths}`." },
};

export const PROJECT_SETTINGS: Record<string, Schema> = {
  name: text("Names the project's state in the cluster. Under another name it is another project."),
  namespace: text("For every instance that names none."),
  vars: {
    type: "object",
    additionalProperties: { type: ["string", "number", "boolean"] },
    description: "Values to use as `${{ vars.name }}`.",
  },
  secrets: { description: "Where each secret comes from, such as `token: {generate: password}`." },
  defaults: {
    type: "object",
    additionalProperties: { type: "string" },
    description: "The instance that fills an input wherever it is left out.",
  },
};
