import { createContext } from "react";
import type { Diagnostic, Json, Path, ShapeId, Shapes } from "../api/types";

/** What all the fields of one form share. */
export interface FormScope {
  shapes: Shapes;
  /** The instance that paths start from; without one they start from the main file. */
  instance?: string;
  diagnostics: Diagnostic[];
}

export const FormContext = createContext<FormScope>({ shapes: [], diagnostics: [] });

export interface FieldProps {
  label: string;
  path: Path;
  shape: ShapeId;
  value: Json | undefined;
  required?: boolean;
  /** The user has just asked for this field, so it starts open and focused. */
  fresh?: boolean;
}

export function isUnder(diagnostic: Diagnostic, path: Path): boolean {
  return path.every((step, index) => diagnostic.path[index] === String(step));
}
