import { entries, field } from "../api/json";
import { useServer } from "../state/server";

/** Suggests the project's vars, secrets and outputs to a field. */
export function References({ id, except }: { id: string; except?: string }) {
  const project = useServer((server) => server.project);
  if (!project) return null;
  const declared = ["vars", "secrets"].flatMap((section) =>
    entries(field(project.settings, section)).map(([name]) => `${section}.${name}`),
  );
  const outputs = project.instances
    .filter(({ name, parent }) => !parent && name !== except)
    .flatMap(({ name, type }) =>
      (project.components.find((component) => component.id === type)?.outputs ?? []).map(
        (port) => `${name}.${port.name}`,
      ),
    );
  return (
    <datalist id={id}>
      {[...declared, ...outputs].map((path) => (
        <option key={path} value={`\${{ ${path} }}`} />
      ))}
    </datalist>
  );
}
