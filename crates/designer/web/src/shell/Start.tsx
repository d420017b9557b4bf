import { FileX, Workflow } from "lucide-react";
import type { Edit, Project } from "../api/types";
import { Problems } from "../form/Problems";
import { edit } from "../state/edits";
import { STARTERS, type Starter } from "./starters";

function begin({ sections }: Starter): void {
  const edits = Object.entries(sections).flatMap(([section, entries]) =>
    Object.entries(entries).map(
      ([name, value]): Edit => ({ op: "set", place: { path: [section, name] }, value }),
    ),
  );
  void edit({ op: "several", edits });
}

/** What stands in place of the instances while there are none. */
export function Start({ project }: { project: Project }) {
  const [problem] = project.diagnostics;
  const isBlank = project.names.length === 0;
  if (problem) {
    return (
      <div className="empty">
        <FileX />
        <h2>The project cannot be read</h2>
        <Problems diagnostics={[problem]} located />
      </div>
    );
  }
  return (
    <div className="empty">
      <Workflow />
      <h2>No instances to show</h2>
      <p>
        {isBlank
          ? "Start from one of these, or drag a component in from the palette."
          : "All of them are left out in this environment."}{" "}
        Every change is saved to <code>{project.files[0]}</code>.
      </p>
      {isBlank && (
        <div className="starters">
          {STARTERS.map((starter) => (
            <button key={starter.title} type="button" onClick={() => begin(starter)}>
              <b>{starter.title}</b>
              <span>{starter.description}</span>
            </button>
          ))}
        </div>
      )}
    </div>
  );
}
