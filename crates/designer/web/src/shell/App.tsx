import { lazy, Suspense, useEffect, useLayoutEffect, useRef } from "react";
import type { Project } from "../api/types";
import { Canvas } from "../canvas/Canvas";
import { withGone } from "../canvas/cards";
import { InstanceList } from "../list/InstanceList";
import { HistoryPanel } from "../panels/HistoryPanel";
import { InstancePanel } from "../panels/InstancePanel";
import { ProjectPanel } from "../panels/ProjectPanel";
import { YamlPanel } from "../panels/YamlPanel";
import { RunPanel } from "../run/RunPanel";
import { isUnreadable, useServer } from "../state/server";
import { useMentioned } from "../state/useMentioned";
import { openScope, useView } from "../state/view";
import { Finder } from "./Finder";
import { Disconnected, Message } from "./Messages";
import { Palette } from "./Palette";
import { Start } from "./Start";
import { Toolbar } from "./Toolbar";
import { useShortcuts } from "./useShortcuts";

const Dock = lazy(() => import("../live/Dock").then(({ Dock }) => ({ default: Dock })));

export function App() {
  const project = useServer((server) => server.project);
  const theme = useView((view) => view.theme);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);
  return (
    <>
      <Disconnected />
      {project && <Designer project={project} />}
    </>
  );
}

function Designer({ project }: { project: Project }) {
  const palette = useView((view) => view.palette);
  const mode = useView((view) => view.mode);
  const finding = useView((view) => view.finding);
  const scope = useView((view) => view.scope);
  const dock = useView((view) => view.dock);
  const isEmpty = withGone(project, useMentioned()).length === 0;
  useShortcuts();
  useEffect(() => {
    if (scope && !project.instances.some(({ name }) => name === scope)) openScope(null);
  }, [scope, project]);
  return (
    <div className="app">
      <title>{`${project.name} · Lodestate`}</title>
      <Toolbar project={project} />
      {palette && <Palette components={project.components} disabled={scope !== null && mode === "graph"} />}
      <main>
        {mode === "graph" ? <Canvas project={project} /> : <InstanceList project={project} />}
        {isEmpty && <Start project={project} />}
        <Suspense>{dock && <Dock stream={dock} />}</Suspense>
        <Message />
      </main>
      <SidePanel project={project} />
      {finding && <Finder project={project} />}
    </div>
  );
}

function SidePanel({ project: latest }: { project: Project }) {
  const readable = useRef(latest);
  if (!isUnreadable(latest)) readable.current = latest;
  const panel = useView((view) => view.panel);
  const selected = useView((view) => view.selected);
  const selection = useView((view) => view.selection);
  // A form keeps its focus and its text while an editor has left the file broken.
  const project = panel === "instance" ? readable.current : latest;
  const instance = withGone(project, useMentioned()).find(({ name }) => name === selected);
  if (panel === "plan") return <RunPanel project={project} />;
  if (panel === "history") return <HistoryPanel key={project.environment} />;
  if (panel === "yaml") return <YamlPanel files={project.files} />;
  if (panel === "project") return <ProjectPanel key={project.environment} project={project} />;
  return (
    panel &&
    instance && <InstancePanel key={selection} project={project} instance={instance} gone={instance.gone} />
  );
}
