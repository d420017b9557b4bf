// What the user is looking at. None of it reaches the project.

import { create } from "zustand";
import type { Port } from "../api/types";
import { parentOf } from "./names";

export type Theme = "dark" | "light";
export type InstanceTab = "Settings" | "YAML" | "Live";

export interface Stream {
  kind: "logs" | "terminal";
  instance: string;
  pod?: string;
  container?: string;
}

interface View {
  theme: Theme;
  palette: boolean;
  mode: "graph" | "list";
  finding: boolean;
  panel: "instance" | "project" | "yaml" | "plan" | "history" | null;
  selected: string | null;
  /** Counts the instances that were selected. A rename keeps it, and with it the panel and its focus. */
  selection: number;
  /** Counts the times that the camera was sent to the selected card. */
  visit: number;
  tab: InstanceTab;
  /** The tab of the YAML view. */
  file: string | null;
  /** The composite whose children the canvas shows. */
  scope: string | null;
  /** The port that a wire is being dragged from. */
  dragged: { instance: string; port: Port; side: "input" | "output" } | null;
  dock: Stream | null;
  /** A refusal, or news of the last edit. */
  message: { text: string; undo?: () => void } | null;
}

export const useView = create<View>(() => ({
  theme: localStorage.getItem("theme") === "light" ? "light" : "dark",
  palette: true,
  mode: "graph",
  finding: false,
  panel: null,
  selected: null,
  selection: 0,
  visit: 0,
  tab: "Settings",
  file: null,
  scope: null,
  dragged: null,
  dock: null,
  message: null,
}));

export function setTheme(theme: Theme): void {
  localStorage.setItem("theme", theme);
  useView.setState({ theme });
}

export function complain(text: string): void {
  useView.setState({ message: { text } });
}

export function select(instance: string): void {
  useView.setState(({ selected, selection }) => ({
    selected: instance,
    selection: selection + (selected === instance ? 0 : 1),
    scope: parentOf(instance),
  }));
}

export function inspect(instance: string, tab?: InstanceTab): void {
  select(instance);
  useView.setState((view) => ({ panel: "instance", tab: tab ?? view.tab }));
}

/** Inspects an instance, and brings its card into the middle. */
export function goTo(instance: string, tab?: InstanceTab): void {
  inspect(instance, tab);
  useView.setState(({ visit }) => ({ visit: visit + 1 }));
}

export function openScope(scope: string | null): void {
  useView.setState(({ panel }) => ({ scope, selected: null, panel: panel === "instance" ? null : panel }));
}
