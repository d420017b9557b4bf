import { field } from "../api/json";
import type { Component, Diagnostic, Instance, Project } from "../api/types";
import { useReply } from "../api/useReply";
import { Group } from "../form/Collections";
import { FormContext } from "../form/context";
import { Field } from "../form/Field";
import { Problems } from "../form/Problems";
import { type Schema, shapeOf } from "../form/schema";
import { INSTANCE_SETTINGS } from "../form/settings";
import { Prose } from "../ui/Prose";
import { InputList } from "./InputList";

interface Props {
  project: Project;
  instance: Instance;
  component: Component | undefined;
  diagnostics: Diagnostic[];
}

export function InstanceForm({ project, instance, component, diagnostics }: Props) {
  const { reply: root } = useReply<Schema>("schema", instance.type, component?.composite && project.revision);
  const args = field(instance.written, "args");
  const shape = root && shapeOf(root, root, args);
  const own = diagnostics.filter((one) => one.instance === instance.name);
  const hasField = ({ path: [section = "", name] }: Diagnostic) =>
    section === "inputs"
      ? component?.inputs.some((port) => port.name === name)
      : section === "args" && name !== undefined && shape?.kind === "group";
  return (
    <FormContext value={{ root: root ?? {}, instance: instance.name, diagnostics: own }}>
      {component && (
        <p className="about">
          <Prose text={component.description} />
        </p>
      )}
      <Problems diagnostics={diagnostics.filter((one) => !own.includes(one) || !hasField(one))} />
      {component && component.inputs.length > 0 && (
        <section>
          <h3>Inputs</h3>
          <InputList project={project} instance={instance.name} ports={component.inputs} diagnostics={own} />
        </section>
      )}
      {shape?.kind === "group" && (
        <section>
          <h3>Arguments</h3>
          <Group path={["args"]} value={args} properties={shape.properties} required={shape.required} />
        </section>
      )}
      <details>
        <summary>Lifecycle</summary>
        <div className="fields">
          {Object.entries(INSTANCE_SETTINGS).map(([name, schema]) => (
            <Field
              key={name}
              label={name}
              path={[name]}
              schema={schema}
              value={field(instance.written, name)}
            />
          ))}
        </div>
      </details>
    </FormContext>
  );
}
