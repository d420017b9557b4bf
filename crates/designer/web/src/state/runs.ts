// The requests that act on clusters. Each waits for the edits that were made before it.

import { messageOf, post } from "../api/client";
import type { Operation, Permits, Plan, Project } from "../api/types";
import { attempt } from "./edits";
import { receive, useServer } from "./server";
import { complain, useView } from "./view";

export interface Goal {
  destroy: boolean;
  rollback?: number | null;
  permits?: Permits;
}

function begin(path: string, body: unknown): Promise<boolean> {
  return attempt(async () => {
    await post(path, body);
    // A plan begins with all of its changes in view.
    useView.setState({ panel: "plan", selected: null });
  });
}

export const makePlan = ({ destroy, rollback, permits }: Goal): Promise<boolean> =>
  begin("plan", { destroy, rollback, permits });

export const applyPlan = (plan: Plan): Promise<boolean> => begin("apply", { plan: plan.id });

export const operate = (operation: Operation): Promise<boolean> =>
  begin("operate", { environment: useServer.getState().project?.environment, ...operation });

/** It waits for no edit. */
export const stopRun = (): Promise<unknown> => post("stop").catch((error) => complain(messageOf(error)));

export const chooseEnvironment = (name: string | null): Promise<boolean> =>
  attempt(async () => receive(await post<Project>("environment", name)));

// A stream and a run belong to one environment.
useServer.subscribe(({ project, run }, before) => {
  if (before.project && project?.environment !== before.project.environment) {
    useView.setState(({ panel }) => ({ dock: null, panel: panel === "plan" ? null : panel }));
  }
  if (!before.run && run && run.phase !== "idle") useView.setState({ panel: "plan" });
});
