import { field } from "../api/json";
import type { Project } from "../api/types";
import { Field } from "../form/Field";
import { Problems } from "../form/Problems";
import { PROJECT_SETTINGS } from "../form/settings";
import { useServer } from "../state/server";
import { inspect, useView } from "../state/view";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";

export function ProjectPanel({ project }: { project: Project }) {
  const unwatched = useServer(({ status }) => status.error);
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
          {Object.entries(PROJECT_SETTINGS).map(([name, schema]) => (
            <Field
              key={name}
              label={name}
              path={[name]}
              schema={schema}
              value={field(project.settings, name)}
            />
          ))}
        </section>
      </div>
    </Panel>
  );
}
