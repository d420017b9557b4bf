// The page's copy of what the server knows, and the requests that change it.

import { create } from "zustand";
import { messageOf, post, socket } from "../api/client";
import type { Edit, Permits, Plan, Project, Run, Status } from "../api/types";
import { complain, useView } from "./view";

interface Server {
  link: "connecting" | "open" | "lost";
  project: Project | null;
  plan: Plan | null;
  run: Run;
  status: Status;
}

export const useServer = create<Server>(() => ({
  link: "connecting",
  project: null,
  plan: null,
  run: { phase: "idle", destroy: false, notice: null, error: null, warnings: [], instances: {} },
  status: { instances: [], warnings: [], error: null },
}));

/** A project comes both in replies and over the socket, in either order. */
function receive(project: Project) {
  useServer.setState((state) => (project.serial > (state.project?.serial ?? -1) ? { project } : state));
}

export function follow() {
  const events = socket("events");
  events.onopen = () => useServer.setState({ link: "open" });
  events.onmessage = (message) => {
    const { project, ...rest }: Partial<Server> = JSON.parse(message.data);
    if (project) receive(project);
    else useServer.setState(rest);
  };
  events.onclose = () => {
    useServer.setState({ link: "lost" });
    setTimeout(follow, 2000);
  };
}

let queue: Promise<unknown> = Promise.resolve();

/** Runs requests one after another, so that each sees the revision that the last one left. */
function inTurn<T>(request: () => Promise<T>): Promise<T> {
  const result = queue.then(request);
  queue = result.catch(() => undefined);
  return result;
}

/** Makes an edit, and rejects with the server's reason if it is refused. */
export function tryEdit(change: Edit): Promise<void> {
  return inTurn(async () => {
    receive(await post<Project>("edit", { revision: useServer.getState().project?.revision, ...change }));
  });
}

async function reported(request: Promise<unknown>): Promise<boolean> {
  try {
    await request;
    return true;
  } catch (error) {
    complain(messageOf(error));
    return false;
  }
}

/** Makes an edit, tells the user if it is refused, and says whether it was made. */
export const edit = (change: Edit) => reported(tryEdit(change));

export function makePlan(destroy: boolean, permits?: Permits) {
  useView.setState({ panel: "plan" });
  return reported(inTurn(() => post("plan", { destroy, permits })));
}

export const applyPlan = (plan: Plan) => reported(post("apply", { plan: plan.id }));

export const stopRun = () => reported(post("stop"));

export const isBusy = (run: Run) => run.phase === "planning" || run.phase === "applying";
