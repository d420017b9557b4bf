// What the user is looking at. None of it reaches the project.

import { create } from "zustand";
import type { Port } from "../api/types";

export type Theme = "dark" | "light";

interface View {
  theme: Theme;
  palette: boolean;
  panel: "instance" | "project" | "yaml" | "plan" | null;
  selected: string | null;
  /** The composite whose children the canvas shows. */
  scope: string | null;
  /** The port that a wire is being dragged from. */
  dragged: { instance: string; port: Port; side: "input" | "output" } | null;
  dock: { kind: "logs" | "terminal"; instance: string; pod?: string } | null;
  /** Unsaved YAML by place, with the text that it started from, so that leaving a panel loses nothing. */
  drafts: Record<string, { was: string; text: string } | undefined>;
  complaint: string | null;
}

export const useView = create<View>(() => ({
  theme: localStorage.getItem("theme") === "light" ? "light" : "dark",
  palette: true,
  panel: null,
  selected: null,
  scope: null,
  dragged: null,
  dock: null,
  drafts: {},
  complaint: null,
}));

export function setTheme(theme: Theme) {
  localStorage.setItem("theme", theme);
  useView.setState({ theme });
}

export function complain(complaint: string | null) {
  useView.setState({ complaint });
}

export function inspect(instance: string) {
  const slash = instance.lastIndexOf("/");
  useView.setState({
    selected: instance,
    panel: "instance",
    scope: slash < 0 ? null : instance.slice(0, slash),
  });
}

export function openScope(scope: string | null) {
  useView.setState(({ panel }) => ({ scope, selected: null, panel: panel === "instance" ? null : panel }));
}

/** Whether `name` is `instance` or one of its children. */
export function isWithin(name: string | null, instance: string): boolean {
  return name === instance || (name?.startsWith(`${instance}/`) ?? false);
}

export const shortName = (name: string) => name.slice(name.lastIndexOf("/") + 1);
