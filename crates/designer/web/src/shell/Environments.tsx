import { useState } from "react";
import type { Project } from "../api/types";
import { chooseEnvironment } from "../state/runs";
import { Dialog } from "../ui/Dialog";
import { openOnKeys } from "../ui/Menu";

/** Chooses the environment that is shown, planned and watched. */
export function Environments({
  project: { environment, environments },
  disabled,
}: {
  project: Project;
  disabled: boolean;
}) {
  const [pattern, setPattern] = useState<string>();
  const [name, setName] = useState("");
  if (environments.length === 0 && !environment) return null;
  const choose = (chosen: string) => {
    if (chosen.includes("*")) setPattern(chosen);
    else void chooseEnvironment(chosen || null);
  };
  return (
    <>
      <select
        className="environment"
        aria-label="Environment"
        value={environment ?? ""}
        disabled={disabled}
        onKeyDown={openOnKeys}
        onChange={(event) => choose(event.target.value)}
      >
        <option value="">(none)</option>
        {[...new Set([...environments, ...(environment ? [environment] : [])])].map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
      {pattern && (
        <Dialog
          title="Open a preview"
          action="Open"
          onConfirm={() => chooseEnvironment(pattern.replace("*", () => name.trim()))}
          onClose={() => setPattern(undefined)}
        >
          <label>
            <span>
              What the star in <code>{pattern}</code> stands for
            </span>
            <input required value={name} onChange={(event) => setName(event.target.value)} />
          </label>
        </Dialog>
      )}
    </>
  );
}
