import { field } from "../api/json";
import type { Component, Diagnostic, Instance, Project, ResolvedSchema } from "../api/types";
import { useReply } from "../api/useReply";
import { Group } from "../form/Collections";
import { FormContext } from "../form/context";
import { controlOf } from "../form/control";
import { Problems } from "../form/Problems";
import { SyntaxFields } from "../form/SyntaxFields";
import { Prose } from "../ui/Prose";
import { InputList } from "./InputList";

interface Props {
  project: Project;
  instance: Instance;
  component: Component | undefined;
  diagnostics: Diagnostic[];
}

export function InstanceForm({ project, instance, component, diagnostics }: Props) {
  const { reply } = useReply<{ "x-resolved": ResolvedSchema }>(
    "schema",
    instance.type,
    component?.composite && project.revision,
  );
  const schema = reply?.["x-resolved"];
  const { syntax } = project;
  const args = field(instance.written, "args");
  const control = schema && controlOf(schema.shapes, schema.root, args);
  const own = diagnostics.filter((one) => one.instance === instance.name);
  const hasField = ({ path: [section = "", name] }: Diagnostic) =>
    section === "inputs"
      ? component?.inputs.some((port) => port.name === name)
      : section === "args" && name !== undefined && control?.kind === "group";
  return (
    <FormContext value={{ shapes: schema?.shapes ?? [], instance: instance.name, diagnostics: own }}>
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
            names={["dependsOn", ...syntax.settings]}
          />
        </div>
      </details>
    </FormContext>
  );
}
