// What an empty project can begin as.

import type { JsonObject } from "../api/types";

export interface Starter {
  title: string;
  description: string;
  /** Entries for the sections of the project file. */
  sections: Record<string, JsonObject>;
}

const defaults = { k8sCluster: "cluster" };
const cluster = { type: "k8s.existing-cluster.v1" };

const web = (more: JsonObject): JsonObject => ({
  type: "k8s.apps.workload.v1",
  args: {
    files: { "/www/index.html": "Hello from Lodestate" },
    container: {
      image: "busybox:1.37",
      command: ["httpd", "-f", "-p", "8080", "-h", "/www"],
      port: 8080,
      readinessProbe: { httpGet: { port: 8080 } },
      ...more,
    },
  },
});

export const STARTERS: Starter[] = [
  {
    title: "A web server",
    description: "One workload and its Service, on the cluster that kubectl would use.",
    sections: { defaults, instances: { cluster, web: web({}) } },
  },
  {
    title: "An app with a database",
    description: "The same, with PostgreSQL and a database of its own.",
    sections: {
      defaults,
      instances: {
        cluster,
        postgres: { type: "k8s.apps.postgresql.v1" },
        db: { type: "postgresql.database.v1", inputs: { connection: "postgres" } },
        web: web({ environment: { DATABASE_URL: "${{ db.connection.url }}" } }),
      },
    },
  },
  {
    title: "Only a cluster",
    description: "Whatever you add from the palette goes there.",
    sections: { defaults, instances: { cluster } },
  },
];
