import { type ReactNode, useEffect, useState } from "react";
import { field, keys } from "../api/json";
import type { Component, Diagnostic, Instance, Json, Path, Project, Schema } from "../api/types";
import { Group } from "../form/Collections";
import { FormContext } from "../form/context";
import { ANY, controlOf } from "../form/control";
import { Field } from "../form/Field";
import { Problems } from "../form/Problems";
import { SyntaxFields } from "../form/SyntaxFields";
import { schemaOf } from "../state/server";
import { Prose } from "../ui/Prose";
import { InputList } from "./InputList";
import { varValue } from "./layers";

interface Props {
  project: Project;
  instance: Instance;
  component: Component | undefined;
  diagnostics: Diagnostic[];
  /** For a member of a `forEach`, what says that the others change too. */
  sharing: ReactNode;
}

/** The last one stays while the next is fetched, so that no field loses the focus. */
function useSchema({ type }: Instance, revision: number): Schema | undefined {
  const [known, setKnown] = useState<{ type: string; schema: Schema }>();
  // biome-ignore lint/correctness/useExhaustiveDependencies: a composite's schema changes with the project
  useEffect(() => {
    let isWanted = true;
    void schemaOf(type).then((schema) => isWanted && schema && setKnown({ type, schema }));
    return () => {
      isWanted = false;
    };
  }, [type, revision]);
  return known?.type === type ? known.schema : undefined;
}

/** The item of a `forEach` that is this member's alone. */
function OwnItem({ instance: { name, key, written } }: { instance: Instance }) {
  const items = field(written, "forEach");
  const item = keys(items).find((item) => `${key}-${item}` === name);
  return (
    <section aria-label={`Only ${name}`}>
      <h3>Only {name}</h3>
      {item === undefined ? (
        <p className="hint">
          <Prose text="To give it values of its own, make `forEach` a map and use `${{ each.value }}` below." />
        </p>
      ) : (
        <Field label="each.value" path={["forEach", item]} shape={ANY} value={field(items, item)} entry />
      )}
    </section>
  );
}

export function InstanceForm({ project, instance, component, diagnostics, sharing }: Props) {
  const schema = useSchema(instance, project.revision)?.["x-resolved"];
  const remark = (_: Path, value: Json | undefined) => varValue(project, value);
  const { syntax } = project;
  const args = field(instance.written, "args");
  const control = schema && controlOf(schema.shapes, schema.root, args);
  const own = diagnostics.filter((one) => one.instance === instance.name);
  const hasField = ({ path: [section = "", name] }: Diagnostic) =>
    section === "inputs"
      ? component?.inputs.some((port) => port.name === name)
      : section === "args" && name !== undefined && control?.kind === "group";
  return (
    <FormContext value={{ shapes: schema?.shapes ?? [], instance: instance.name, diagnostics: own, remark }}>
      {component && (
        <p className="about">
          <Prose text={component.description} />
        </p>
      )}
      <Problems diagnostics={diagnostics.filter((one) => !own.includes(one) || !hasField(one))} located />
      {sharing && <OwnItem instance={instance} />}
      {sharing}
      {component && component.inputs.length > 0 && (
        <section>
          <h3>Inputs</h3>
          <InputList project={project} instance={instance.name} ports={component.inputs} diagnostics={own} />
        </section>
      )}
      {control?.kind === "group" && (
        <section>
          <h3>Arguments</h3>
          <Group path={["args"]} value={args} fields={control.fields} required={control.required} />
        </section>
      )}
      <details>
        <summary>Lifecycle</summary>
        <div className="fields">
          <SyntaxFields
            shapes={syntax.schema.shapes}
            shape={syntax.instance}
            value={instance.written}
            names={["when", "forEach", "dependsOn", ...syntax.settings]}
          />
        </div>
      </details>
    </FormContext>
  );
}
