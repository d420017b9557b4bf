import { createContext, useContext } from "react";
import { useShallow } from "zustand/react/shallow";
import type { Diagnostic, Json, Path, Place, ShapeId, Shapes } from "../api/types";
import { useDrafts } from "../state/drafts";

/** What all the fields of one form share. */
export interface FormScope {
  shapes: Shapes;
  /** The instance that paths start from; without one they start from the main file. */
  instance?: string;
  diagnostics: Diagnostic[];
  /** What else there is to know about the field at a path, such as where its value does not count. */
  remark?: (path: Path, value: Json | undefined) => string | undefined;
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
  /** Whether it is an entry of a map or an item of a list, which stays when it is emptied. */
  entry?: boolean;
  /** What counts while it is not set, if the schema does not say. */
  inherited?: Json;
}

export function isUnder(diagnostic: Diagnostic, path: Path): boolean {
  return path.every((step, index) => diagnostic.path[index] === String(step));
}

/** The keys or indexes under `path` that lead to a draft. */
export function useDraftedUnder(path: Path): Path {
  const { instance } = useContext(FormContext);
  return useDrafts(
    useShallow(({ drafts }) =>
      Object.values(drafts).flatMap(({ place }) =>
        place.instance === instance && path.every((step, index) => place.path[index] === step)
          ? (place.path[path.length] ?? [])
          : [],
      ),
    ),
  );
}

/** What the control of a scalar gets from its field. */
export interface InputProps {
  id: string;
  place: Place;
  value: Json | undefined;
  /** What counts while it is not set. */
  fallback: Json | undefined;
  invalid: boolean;
}
