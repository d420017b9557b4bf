// What is left for the user to see to: errors, and edits that are not saved.

import type { Diagnostic, Project } from "../api/types";
import { Problems } from "../form/Problems";
import { type Draft, discard, useDrafts } from "../state/drafts";
import { goTo, useView } from "../state/view";
import { Notice } from "../ui/Notice";

export function ProblemList({ project }: { project: Project }) {
  const show = ({ instance, location }: Diagnostic) => {
    if (instance && project.instances.some(({ name }) => name === instance)) goTo(instance, "Settings");
    else
      useView.setState({
        panel: "yaml",
        file: project.files.find((file) => location?.file.endsWith(file)) ?? null,
      });
  };
  if (project.diagnostics.length === 0) return null;
  return (
    <section>
      <h3>Problems</h3>
      {project.diagnostics.map((diagnostic) => (
        <button
          key={JSON.stringify(diagnostic)}
          type="button"
          className="problem-link"
          onClick={() => show(diagnostic)}
        >
          <span>
            <b>{diagnostic.instance}</b>{" "}
            {diagnostic.location && `${diagnostic.location.file}:${diagnostic.location.line}`}
          </span>
          <Problems diagnostics={[diagnostic]} />
        </button>
      ))}
    </section>
  );
}

/** It has the text of each, since the place that one was typed in may be gone. */
export function DraftList({ project }: { project: Project }) {
  const all = useDrafts(({ drafts }) => drafts);
  // One that is being typed in this very panel would push the field away.
  const drafts = Object.entries(all).filter(
    ([, { place, problem }]) => place.instance || place.file || problem,
  );
  const opener = ({ place: { instance, file, path } }: Draft) => {
    if (file && project.files.includes(file)) return () => useView.setState({ panel: "yaml", file });
    if (!instance || !project.instances.some(({ name }) => name === instance)) return undefined;
    return () => goTo(instance, path.length > 0 ? "Settings" : "YAML");
  };
  if (drafts.length === 0) return null;
  return (
    <section aria-label="Unsaved">
      <h3>Unsaved</h3>
      {drafts.map(([key, draft]) => (
        <Notice
          key={key}
          tone="change"
          text={`\`${[draft.place.instance ?? draft.place.file ?? [], draft.place.path].flat().join(".")}\`${draft.problem ? `: ${draft.problem}` : ""}`}
        >
          <pre className="typed">{draft.text}</pre>
          <div className="actions start">
            {opener(draft) && (
              <button type="button" className="button" onClick={opener(draft)}>
                Open
              </button>
            )}
            <button type="button" className="button" onClick={() => discard(draft)}>
              Discard
            </button>
          </div>
        </Notice>
      ))}
    </section>
  );
}
