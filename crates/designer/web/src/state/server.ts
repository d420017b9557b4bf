// The page's copy of what the server knows.

import { create } from "zustand";
import { post, Refusal, socket } from "../api/client";
import type { Plan, Project, Run, Schema, Status } from "../api/types";
import { share } from "./share";

export interface Server {
  /** It is `refused` when the server is there and does not know the page's token. */
  link: "connecting" | "open" | "lost" | "refused";
  project: Project | null;
  /** The last revision that the units have checked, beyond what the loader does. */
  checked: number;
  plan: Plan | null;
  run: Run | null;
  status: Status | null;
}

const RECONNECT = 1000;

export const useServer = create<Server>(() => ({
  link: "connecting",
  project: null,
  checked: 0,
  plan: null,
  run: null,
  status: null,
}));

/** A project comes both in replies and over the socket, in either order. */
export function receive(project: Project): void {
  const last = useServer.getState().project;
  if (project.serial > (last?.serial ?? -1)) useServer.setState({ project: share(last, project) });
}

export const isUnreadable = (project: Project | null): boolean =>
  project?.names.length === 0 && project.diagnostics.length > 0;

export function follow(): void {
  const events = socket("events");
  events.onmessage = (message) => {
    const { project, ...rest }: Partial<Server> = JSON.parse(message.data);
    if (project) receive(project);
    // The status comes last, and until then the page has what it had before the connection was lost.
    else useServer.setState(rest.status ? { ...rest, link: "open" } : rest);
  };
  events.onclose = async () => {
    if (useServer.getState().link === "open") useServer.setState({ link: "lost" });
    // A socket does not tell why it was refused.
    const failure = await post("project").then(
      () => undefined,
      (error: unknown) => error,
    );
    useServer.setState({ link: failure instanceof Refusal && failure.status === 403 ? "refused" : "lost" });
    setTimeout(follow, RECONNECT);
  };
}

/** Changes whenever the project's state or history may have. */
export const useStateVersion = (): string =>
  useServer(({ run, status }) => `${run?.phase} ${status?.appliedAt}`);

const schemas = new Map<string, Promise<Schema | undefined>>();

/** A unit's schema is fetched once, and a composite's once for each revision. */
export function schemaOf(type: string): Promise<Schema | undefined> {
  const { project } = useServer.getState();
  const component = project?.components.find(({ id }) => id === type);
  if (!component) return Promise.resolve(undefined);
  const key = component.composite ? `${type} ${project?.revision}` : type;
  const schema = schemas.get(key) ?? post<Schema>("schema", type).catch(() => void schemas.delete(key));
  schemas.set(key, schema);
  return schema;
}
