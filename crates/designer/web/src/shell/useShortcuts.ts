import { useEffect } from "react";
import { edit } from "../state/server";
import { useView } from "../state/view";

function onKey(event: KeyboardEvent) {
  // Fields and the terminal have their own use for these keys.
  if (event.target instanceof Element && event.target.closest("input, textarea, select, dialog")) return;
  const command = event.ctrlKey || event.metaKey;
  const key = event.key.toLowerCase();
  if (command && (key === "z" || key === "y")) {
    void edit({ op: key === "y" || event.shiftKey ? "redo" : "undo" });
  } else if (key === "/") {
    useView.setState({ palette: true });
    requestAnimationFrame(() => document.querySelector<HTMLElement>(".palette input")?.focus());
  } else if (key === "escape") {
    useView.setState({ panel: null });
  } else {
    return;
  }
  event.preventDefault();
}

function onLeave(event: BeforeUnloadEvent) {
  if (Object.values(useView.getState().drafts).some(Boolean)) event.preventDefault();
}

export function useShortcuts() {
  useEffect(() => {
    addEventListener("keydown", onKey);
    addEventListener("beforeunload", onLeave);
    return () => {
      removeEventListener("keydown", onKey);
      removeEventListener("beforeunload", onLeave);
    };
  }, []);
}
