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

export function Panel({ label, heading, wide, children }: Props) {
  return (
    <aside className={wide ? "panel wide nokey" : "panel nokey"} aria-label={label}>
      <header>
        {heading ?? <h2>{label}</h2>}
        <IconButton icon={X} label="Close" onClick={() => useView.setState({ panel: null })} />
      </header>
      {children}
    </aside>
  );
}
