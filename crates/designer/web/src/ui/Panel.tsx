import { X } from "lucide-react";
import type { ReactNode } from "react";
import { useView } from "../state/view";
import { IconButton } from "./IconButton";

interface Props {
  label: string;
  /** What stands at the top in place of the label. */
  heading?: ReactNode;
  wide?: boolean;
  children: ReactNode;
}

/** For one who has opened the panel by keyboard. */
export function focusPanel(): void {
  requestAnimationFrame(() => document.querySelector<HTMLElement>(".panel")?.focus());
}

/** The focus goes back to the selected card or row, unless it is somewhere that stays. */
export function closePanel(): void {
  if (document.activeElement?.closest(".panel")) {
    document
      .querySelector<HTMLElement>(".react-flow__node.selected, .list [aria-current=true]")
      ?.focus({ preventScroll: true });
  }
  useView.setState({ panel: null });
}

export function Panel({ label, heading, wide, children }: Props) {
  return (
    <aside className={wide ? "panel wide nokey" : "panel nokey"} aria-label={label} tabIndex={-1}>
      <header>
        {heading ?? <h2>{label}</h2>}
        <IconButton icon={X} label="Close" onClick={closePanel} />
      </header>
      {children}
    </aside>
  );
}
