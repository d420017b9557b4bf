import {
  FileCode,
  GitCompareArrows,
  History,
  List,
  Moon,
  PanelLeft,
  Redo2,
  Search,
  Settings2,
  Sun,
  Undo2,
} from "lucide-react";
import type { Project } from "../api/types";
import logo from "../logo.svg";
import { useDrafts } from "../state/drafts";
import { edit } from "../state/edits";
import { makePlan } from "../state/runs";
import { useServer } from "../state/server";
import { CONDITIONS, counted, isBusy, type Tone, worst } from "../state/summary";
import { survey } from "../state/survey";
import { setTheme, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
import { ToneIcon } from "../ui/Notice";
import { Environments } from "./Environments";

export function Toolbar({ project }: { project: Project }) {
  const { theme, palette, panel, mode } = useView();
  const busy = useServer(({ run }) => isBusy(run));
  const hasRun = useServer(({ run }) => run !== null && run.phase !== "idle");
  const isChecked = useServer(({ checked }) => checked === project.revision);
  const drafts = useDrafts(({ drafts }) => Object.keys(drafts).length);
  const opener = (wanted: typeof panel) => ({
    pressed: panel === wanted,
    onClick: () => useView.setState({ panel: panel === wanted ? null : wanted }),
  });
  const showProject = () => useView.setState({ panel: "project" });
  const problems = project.diagnostics.length;
  const other = theme === "dark" ? "light" : "dark";
  return (
    <header className="toolbar">
      <img src={logo} alt="Lodestate" />
      <h1>{project.name}</h1>
      <Environments project={project} disabled={busy} />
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
        icon={List}
        label="List view"
        pressed={mode === "list"}
        onClick={() => useView.setState({ mode: mode === "list" ? "graph" : "list" })}
      />
      <IconButton
        icon={Search}
        label="Find an instance (Ctrl-K)"
        onClick={() => useView.setState({ finding: true })}
      />
      <IconButton
        icon={Undo2}
        label="Undo"
        repeats
        disabled={!project.canUndo}
        onClick={() => edit({ op: "undo" })}
      />
      <IconButton
        icon={Redo2}
        label="Redo"
        repeats
        disabled={!project.canRedo}
        onClick={() => edit({ op: "redo" })}
      />
      <span className="spacer" />
      {drafts > 0 && <Indicator tone="change" text={`${drafts} unsaved`} onClick={showProject} />}
      <Health project={project} />
      {problems > 0 ? (
        <Indicator tone="bad" text={counted(problems, "problem")} onClick={showProject} />
      ) : (
        <Indicator
          tone={isChecked ? "good" : "busy"}
          text={isChecked ? "Valid" : "Checking"}
          minor
          onClick={showProject}
        />
      )}
      <hr />
      <IconButton icon={Settings2} label="Project" {...opener("project")} />
      <IconButton icon={FileCode} label="Project YAML" {...opener("yaml")} />
      <IconButton icon={History} label="History" {...opener("history")} />
      <IconButton icon={GitCompareArrows} label="Last run" disabled={!hasRun} {...opener("plan")} />
      <IconButton
        icon={theme === "dark" ? Sun : Moon}
        label={`Use the ${other} theme`}
        onClick={() => setTheme(other)}
      />
      <hr />
      <button type="button" className="button" disabled={busy} onClick={() => makePlan({ destroy: true })}>
        Destroy…
      </button>
      <button
        type="button"
        className="button primary"
        disabled={busy}
        onClick={() => makePlan({ destroy: false })}
      >
        {busy && <ToneIcon tone="busy" />} Plan
      </button>
    </header>
  );
}

interface IndicatorProps {
  tone: Tone;
  text: string;
  title?: string;
  /** Whether its icon will do in a narrow window. */
  minor?: boolean;
  onClick: () => void;
}

function Indicator({ tone, text, title, minor, onClick }: IndicatorProps) {
  return (
    <button
      type="button"
      className={minor ? "button flat minor" : "button flat"}
      title={title ?? text}
      aria-label={text}
      onClick={onClick}
    >
      <ToneIcon tone={tone} /> <span>{text}</span>
    </button>
  );
}

/** That of the worst instance. */
function Health({ project }: { project: Project }) {
  const { blindness, condition } = useServer(survey);
  const present = project.instances.flatMap(({ name, parent }) => (parent ? [] : (condition(name) ?? [])));
  const health = blindness ? "unknown" : worst(CONDITIONS, present);
  if (!health) return null;
  const text =
    health === "unknown" ? "Health unknown" : `${present.filter((one) => one === health).length} ${health}`;
  const show = () => useView.setState(blindness ? { panel: "project" } : { mode: "list" });
  return (
    <Indicator
      tone={CONDITIONS[health]}
      text={text}
      title={blindness}
      minor={health === "healthy"}
      onClick={show}
    />
  );
}
