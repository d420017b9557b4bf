import { useState } from "react";
import { valueAt } from "../api/json";
import type { Project } from "../api/types";
import { FormContext } from "../form/context";
import { ANY, controlOf } from "../form/control";
import { SyntaxFields } from "../form/SyntaxFields";
import { announce, write } from "../state/edits";
import { useServer } from "../state/server";
import { AddKey } from "../ui/AddKey";
import { Dialog } from "../ui/Dialog";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";
import { Tabs } from "../ui/Tabs";
import { DraftList, ProblemList } from "./Attention";
import { layerOf, overrides } from "./layers";

/** The rest of the main file is edited on the canvas, or as YAML. */
const SHOWN = ["name", "namespace", "vars", "secrets", "defaults", "outputs", "defaultEnvironment"];
const OF_ENVIRONMENT = ["namespace", "vars", "secrets", "state"];

/** No environment can have this name. */
const SHARED = "Shared";

export function ProjectPanel({ project }: { project: Project }) {
  const unwatched = useServer(({ status }) => status?.error);
  const [chosen, setChosen] = useState(layerOf(project) ?? SHARED);
  const tab = project.environments.includes(chosen) ? chosen : SHARED;
  const { shapes, root } = project.syntax.schema;
  const add = async (name: string) => {
    if (project.environments.includes(name) || (await write({ path: ["environments", name] }, {})))
      setChosen(name);
  };
  return (
    <Panel label="Project">
      {project.environments.length > 0 && (
        <Tabs tabs={[SHARED, ...project.environments]} current={tab} onChoose={setChosen} />
      )}
      <div className="scroll">
        {unwatched && <Notice tone="change" text={unwatched} />}
        <DraftList project={project} />
        <ProblemList project={project} />
        {tab === SHARED ? (
          <FormContext value={{ shapes, diagnostics: [], remark: (path) => overrides(project, path) }}>
            <section className="fields">
              {project.environments.length > 0 && (
                <p className="hint">These count in every environment that has no value of its own.</p>
              )}
              <SyntaxFields shapes={shapes} shape={root} value={project.settings} names={SHOWN} />
              <AddKey label="New environment" placeholder="Add an environment, then Enter" onEnter={add} />
            </section>
          </FormContext>
        ) : (
          <Environment key={tab} project={project} name={tab} />
        )}
      </div>
    </Panel>
  );
}

function Environment({ project, name }: { project: Project; name: string }) {
  const [removing, setRemoving] = useState(false);
  const { shapes, root } = project.syntax.schema;
  const all = controlOf(shapes, root, {});
  const section = controlOf(shapes, (all.kind === "group" ? all.fields.environments : undefined) ?? ANY, {});
  const path = ["environments", name];
  const remove = async () =>
    (await write({ path }, undefined)) && announce(`Removed the environment \`${name}\`.`);
  return (
    <section className="fields">
      <p className="hint">
        These count only in <b>{name}</b>. An empty field has the shared value.
      </p>
      <SyntaxFields
        shapes={shapes}
        shape={section.kind === "map" ? section.item : ANY}
        path={path}
        value={valueAt(project.settings, path)}
        inherited={project.settings}
        names={OF_ENVIRONMENT}
      />
      <div className="actions start">
        <button type="button" className="button" onClick={() => setRemoving(true)}>
          Remove {name}…
        </button>
      </div>
      {removing && (
        <Dialog
          title={`Remove ${name} from the file?`}
          action="Remove"
          danger
          onConfirm={remove}
          onClose={() => setRemoving(false)}
        >
          <p>What is deployed in it keeps running. To be rid of that too, destroy it first.</p>
        </Dialog>
      )}
    </section>
  );
}
