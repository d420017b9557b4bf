import type { Project } from "../api/types";
import { Problems } from "../form/Problems";
import { SyntaxFields } from "../form/SyntaxFields";
import { useServer } from "../state/server";
import { inspect, useView } from "../state/view";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";

/** The rest of the main file is edited on the canvas, or as YAML. */
const SHOWN = ["name", "namespace", "vars", "secrets", "defaults"];

export function ProjectPanel({ project }: { project: Project }) {
  const unwatched = useServer(({ status }) => status.error);
  const { shapes, root } = project.syntax.schema;
  return (
    <Panel label="Project">
      <div className="scroll">
        {unwatched && <Notice tone="change" text={unwatched} />}
        {project.diagnostics.length > 0 && (
          <section>
            <h3>Problems</h3>
            {project.diagnostics.map((diagnostic) => {
              const { instance, location } = diagnostic;
              return (
                <button
                  key={JSON.stringify(diagnostic)}
                  type="button"
                  className="problem-link"
                  onClick={() => (instance ? inspect(instance) : useView.setState({ panel: "yaml" }))}
                >
                  <span>
                    <b>{instance}</b> {location && `${location.file}:${location.line}`}
                  </span>
                  <Problems diagnostics={[diagnostic]} />
                </button>
              );
            })}
          </section>
        )}
        <section className="fields">
          <SyntaxFields shapes={shapes} shape={root} value={project.settings} names={SHOWN} />
        </section>
      </div>
    </Panel>
  );
}
