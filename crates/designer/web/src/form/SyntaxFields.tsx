import { useContext } from "react";
import { field, own } from "../api/json";
import type { Json, Path, ShapeId, Shapes } from "../api/types";
import { FormContext } from "./context";
import { ANY, controlOf } from "./control";
import { Field } from "./Field";

interface Props {
  shapes: Shapes;
  /** The shape of the instance or the project that has these fields, and its value. */
  shape: ShapeId;
  value: Json | undefined;
  names: string[];
  /** Where that is, if not at the root. */
  path?: Path;
  inherited?: Json;
}

/** Fields of the project file itself, as opposed to a component's args. */
export function SyntaxFields({ shapes, shape, value, names, path = [], inherited }: Props) {
  const scope = useContext(FormContext);
  const control = controlOf(shapes, shape, {});
  const fields = control.kind === "group" ? control.fields : {};
  return (
    <FormContext value={{ ...scope, shapes }}>
      {names.map((name) => (
        <Field
          key={name}
          label={name}
          path={[...path, name]}
          inherited={field(inherited, name)}
          shape={own(fields, name) ?? ANY}
          value={field(value, name)}
        />
      ))}
    </FormContext>
  );
}
