// What floats over the canvas.

import { ChevronRight, FileX, Maximize, Minus, Network, Plus, Workflow } from "lucide-react";
import type { Project } from "../api/types";
import { Problems } from "../form/Problems";
import { openScope, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";

export function Tools({
  onZoom,
  onFit,
  onTidy,
}: {
  onZoom: (factor: number) => void;
  onFit: () => void;
  onTidy: () => void;
}) {
  return (
    <div className="floating tools">
      <IconButton icon={Minus} label="Zoom out" onClick={() => onZoom(1 / 1.3)} />
      <IconButton icon={Plus} label="Zoom in" onClick={() => onZoom(1.3)} />
      <IconButton icon={Maximize} label="Fit to view" onClick={onFit} />
      <IconButton icon={Network} label="Lay out automatically" onClick={onTidy} />
    </div>
  );
}

export function Legend() {
  return (
    <ul className="floating legend" aria-label="Kinds of wire">
      <li className="input">input</li>
      <li className="default">default</li>
      <li className="reference">reference</li>
      <li className="dependsOn">dependsOn</li>
    </ul>
  );
}

export function Breadcrumbs({ project }: { project: string }) {
  const steps = useView((view) => view.scope)?.split("/");
  if (!steps) return null;
  return (
    <nav className="floating breadcrumbs" aria-label="Open composite">
      <button type="button" onClick={() => openScope(null)}>
        {project}
      </button>
      {steps.map((step, index) => {
        const scope = steps.slice(0, index + 1).join("/");
        return (
          <button key={scope} type="button" onClick={() => openScope(scope)}>
            <ChevronRight /> {step}
          </button>
        );
      })}
    </nav>
  );
}

export function Empty({ project }: { project: Project }) {
  const [problem] = project.diagnostics;
  if (problem) {
    return (
      <div className="empty">
        <FileX />
        <h2>The project cannot be read</h2>
        <p>{problem.location && `${problem.location.file}:${problem.location.line}`}</p>
        <Problems diagnostics={[problem]} />
      </div>
    );
  }
  return (
    <div className="empty">
      <Workflow />
      <h2>No instances to show</h2>
      <p>
        Drag a component in from the palette. Most projects start with a cluster. Every change is saved to{" "}
        <code>{project.files[0]}</code>.
      </p>
    </div>
  );
}
