import { FileCode, GitCompareArrows, Moon, PanelLeft, Redo2, Settings2, Sun, Undo2 } from "lucide-react";
import type { Project } from "../api/types";
import logo from "../logo.svg";
import { edit, isBusy, makePlan, useServer } from "../state/server";
import { counted } from "../state/summary";
import { setTheme, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
import { ToneIcon } from "../ui/Notice";

export function Toolbar({ project }: { project: Project }) {
  const { theme, palette, panel } = useView();
  const busy = useServer(({ run }) => isBusy(run));
  const phase = useServer(({ run }) => run.phase);
  const unwatched = useServer(({ status }) => status.error);
  const toggle = (wanted: typeof panel) => () =>
    useView.setState({ panel: panel === wanted ? null : wanted });
  const problems = project.diagnostics.length;
  const other = theme === "dark" ? "light" : "dark";
  return (
    <header className="toolbar">
      <img src={logo} alt="Lodestate" />
      <h1>{project.name}</h1>
      {project.environment && <span className="badge busy">{project.environment}</span>}
      {project.sandbox && (
        <span className="badge change" title="A rehearsal: workloads are applied, but no pod runs">
          sandbox
        </span>
      )}
      <hr />
      <IconButton
        icon={PanelLeft}
        label="Palette"
        pressed={palette}
        onClick={() => useView.setState({ palette: !palette })}
      />
      <IconButton
        icon={Undo2}
        label="Undo"
        disabled={!project.canUndo}
        onClick={() => edit({ op: "undo" })}
      />
      <IconButton
        icon={Redo2}
        label="Redo"
        disabled={!project.canRedo}
        onClick={() => edit({ op: "redo" })}
      />
      <span className="spacer" />
      {unwatched && (
        <button type="button" className="button flat" title={unwatched} onClick={toggle("project")}>
          <ToneIcon tone="change" /> No live status
        </button>
      )}
      <button type="button" className="button flat" onClick={toggle("project")}>
        <ToneIcon tone={problems ? "bad" : "good"} /> {problems ? counted(problems, "problem") : "Valid"}
      </button>
      <hr />
      <IconButton
        icon={Settings2}
        label="Project"
        pressed={panel === "project"}
        onClick={toggle("project")}
      />
      <IconButton icon={FileCode} label="Project YAML" pressed={panel === "yaml"} onClick={toggle("yaml")} />
      {phase !== "idle" && (
        <IconButton
          icon={GitCompareArrows}
          label="Last run"
          pressed={panel === "plan"}
          onClick={toggle("plan")}
        />
      )}
      <IconButton
        icon={theme === "dark" ? Sun : Moon}
        label={`Use the ${other} theme`}
        onClick={() => setTheme(other)}
      />
      <hr />
      <button type="button" className="button" disabled={busy} onClick={() => makePlan(true)}>
        Destroy…
      </button>
      <button type="button" className="button primary" disabled={busy} onClick={() => makePlan(false)}>
        {busy && <ToneIcon tone="busy" />} Plan
      </button>
    </header>
  );
}
