import { CircleAlert, CircleCheck, Info, LoaderCircle, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { Tone } from "../state/summary";
import { Prose } from "./Prose";

const GLYPHS = {
  good: CircleCheck,
  change: TriangleAlert,
  bad: CircleAlert,
  busy: LoaderCircle,
  quiet: Info,
};

export function ToneIcon({ tone }: { tone: Tone }) {
  const Glyph = GLYPHS[tone];
  return <Glyph className={`tone-icon ${tone}`} />;
}

export function Notice({ tone, text, children }: { tone: Tone; text: string; children?: ReactNode }) {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <ToneIcon tone={tone} />
      <div>
        <Prose text={text} />
        {children}
      </div>
    </div>
  );
}
