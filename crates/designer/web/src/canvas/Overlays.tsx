// What floats over the canvas.

import { ChevronRight, Maximize, Minus, Network, Plus } from "lucide-react";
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
      <IconButton icon={Minus} label="Zoom out" repeats onClick={() => onZoom(1 / 1.3)} />
      <IconButton icon={Plus} label="Zoom in" repeats onClick={() => onZoom(1.3)} />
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
