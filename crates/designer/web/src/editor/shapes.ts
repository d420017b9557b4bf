// Following a path through the shapes of a schema.

import { own } from "../api/json";
import type { Form, Json, Path, ResolvedSchema, Shape } from "../api/types";

const formsOf = (shapes: Shape[]): Form[] => shapes.flatMap(({ choices }) => choices.map(({ form }) => form));

/** The shapes that the value at `path` may have. */
export function shapesAt({ shapes, root }: ResolvedSchema, path: Path): Shape[] {
  const known = (id: number | null | undefined): Shape[] => [shapes[id ?? -1] ?? []].flat();
  return path.reduce<Shape[]>(
    (found, step) =>
      formsOf(found).flatMap((form) => {
        if (typeof step === "number") return form.kind === "list" ? known(form.of) : [];
        return form.kind === "object" ? known(own(form.of.fields, step) ?? form.of.rest) : [];
      }),
    known(root),
  );
}

/** The declared fields of the map at `path`, each with its shape. */
export function fieldsAt(schema: ResolvedSchema, path: Path): Map<string, Shape | undefined> {
  const fields = formsOf(shapesAt(schema, path)).flatMap((form) =>
    form.kind === "object" ? Object.entries(form.of.fields) : [],
  );
  return new Map(fields.map(([name, id]) => [name, schema.shapes[id]]));
}

/** The values that the schema spells out for `path`. */
export function choicesAt(schema: ResolvedSchema, path: Path): Json[] {
  return formsOf(shapesAt(schema, path)).flatMap((form) =>
    form.kind === "enum" ? form.of : form.kind === "bool" ? [true, false] : [],
  );
}
