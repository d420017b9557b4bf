import { useContext } from "react";
import { field, own } from "../api/json";
import type { Json, ShapeId, Shapes } from "../api/types";
import { FormContext } from "./context";
import { ANY, controlOf } from "./control";
import { Field } from "./Field";

interface Props {
  shapes: Shapes;
  /** The shape of the instance or the project that has these fields, and its value. */
  shape: ShapeId;
  value: Json;
  names: string[];
}

/** Fields of the project file itself, as opposed to a component's args. */
export function SyntaxFields({ shapes, shape, value, names }: Props) {
  const scope = useContext(FormContext);
  const control = controlOf(shapes, shape, {});
  const fields = control.kind === "group" ? control.fields : {};
  return (
    <FormContext value={{ ...scope, shapes }}>
      {names.map((name) => (
        <Field
          key={name}
          label={name}
          path={[name]}
          shape={own(fields, name) ?? ANY}
          value={field(value, name)}
        />
      ))}
    </FormContext>
  );
}
