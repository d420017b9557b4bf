import { Unplug, X } from "lucide-react";
import { lazy, Suspense, useEffect, useLayoutEffect } from "react";
import type { Project } from "../api/types";
import { Canvas } from "../canvas/Canvas";
import { InstancePanel } from "../panels/InstancePanel";
import { PlanPanel } from "../panels/PlanPanel";
import { ProjectPanel } from "../panels/ProjectPanel";
import { YamlPanel } from "../panels/YamlPanel";
import { useServer } from "../state/server";
import { complain, openScope, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Palette } from "./Palette";
import { Toolbar } from "./Toolbar";
import { useShortcuts } from "./useShortcuts";

const Dock = lazy(() => import("../live/Dock").then(({ Dock }) => ({ default: Dock })));

export function App() {
  const project = useServer((server) => server.project);
  const lost = useServer((server) => server.link === "lost");
  const theme = useView((view) => view.theme);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  return (
    <>
      {project && <Designer project={project} />}
      {lost && (
        <div className="empty lost" role="alert">
          <Unplug />
          <h2>Not connected</h2>
          <p>
            Run <code>lodestate ui</code> and open the address that it prints. Each run has an address of its
            own.
          </p>
        </div>
      )}
    </>
  );
}

function Designer({ project }: { project: Project }) {
  const palette = useView((view) => view.palette);
  const scope = useView((view) => view.scope);
  const dock = useView((view) => view.dock);
  useShortcuts();
  useEffect(() => {
    if (scope && !project.instances.some(({ name }) => name === scope)) openScope(null);
  }, [scope, project]);
  return (
    <div className="app">
      <title>{`${project.name} · Lodestate`}</title>
      <Toolbar project={project} />
      {palette && <Palette components={project.components} disabled={scope !== null} />}
      <main>
        <Canvas project={project} />
        <Suspense>{dock && <Dock key={JSON.stringify(dock)} {...dock} />}</Suspense>
        <Complaint />
      </main>
      <SidePanel project={project} />
    </div>
  );
}

function SidePanel({ project }: { project: Project }) {
  const panel = useView((view) => view.panel);
  const selected = useView((view) => view.selected);
  const instance = project.instances.find(({ name }) => name === selected);
  if (panel === "plan") return <PlanPanel project={project} />;
  if (panel === "yaml") return <YamlPanel files={project.files} />;
  if (panel === "project") return <ProjectPanel project={project} />;
  return panel && instance && <InstancePanel key={instance.name} project={project} instance={instance} />;
}

function Complaint() {
  const complaint = useView((view) => view.complaint);
  useEffect(() => {
    const timer = complaint ? setTimeout(() => complain(null), 12_000) : undefined;
    return () => clearTimeout(timer);
  }, [complaint]);
  if (!complaint) return null;
  return (
    <div className="floating complaint">
      <Notice tone="bad" text={complaint} />
      <IconButton icon={X} label="Dismiss" onClick={() => complain(null)} />
    </div>
  );
}
