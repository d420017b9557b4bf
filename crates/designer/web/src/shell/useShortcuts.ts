// The keys and clicks that mean the same all over the page.

import { useEffect } from "react";
import { useDrafts } from "../state/drafts";
import { edit } from "../state/edits";
import { useView } from "../state/view";
import { closePanel } from "../ui/Panel";

const within = ({ target }: Event, selector: string): boolean =>
  target instanceof Element && target.closest(selector) !== null;

function onKey(event: KeyboardEvent): void {
  if (event.defaultPrevented || within(event, "dialog, .dock .screen")) return;
  const command = event.ctrlKey || event.metaKey;
  const key = event.key.toLowerCase();
  if (command && key === "k") {
    useView.setState({ finding: true });
  } else if (within(event, "input, textarea, select, .cm-editor")) {
    return;
  } else if (command && (key === "z" || key === "y")) {
    void edit({ op: key === "y" || event.shiftKey ? "redo" : "undo" });
  } else if (key === "/") {
    // A narrow window has room for the palette or for a panel.
    const isHidden = document.querySelector(".palette")?.checkVisibility() === false;
    useView.setState(({ panel }) => ({ palette: true, panel: isHidden ? null : panel }));
    requestAnimationFrame(() => document.querySelector<HTMLElement>(".palette input")?.focus());
  } else if (key === "escape") {
    closePanel();
  } else {
    return;
  }
  event.preventDefault();
}

/** The second click of a double click, and a held key, would hit whatever has come to be there since the first. */
function dropRepeat(event: MouseEvent | KeyboardEvent): void {
  const isRepeat = event instanceof KeyboardEvent ? event.repeat && event.key === "Enter" : event.detail > 1;
  if (!isRepeat || !within(event, "button:not([data-repeats]), input[type=checkbox], .permit")) return;
  event.preventDefault();
  event.stopPropagation();
}

function onLeave(event: BeforeUnloadEvent): void {
  if (Object.keys(useDrafts.getState().drafts).length > 0) event.preventDefault();
}

export function useShortcuts(): void {
  useEffect(() => {
    const listening = new AbortController();
    const { signal } = listening;
    addEventListener("keydown", onKey, { signal });
    addEventListener("keydown", dropRepeat, { signal, capture: true });
    addEventListener("click", dropRepeat, { signal, capture: true });
    addEventListener("beforeunload", onLeave, { signal });
    return () => listening.abort();
  }, []);
}
