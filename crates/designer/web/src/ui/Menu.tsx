import type { KeyboardEvent } from "react";

/** On a closed list, most browsers take an arrow or a letter for a choice. Here those keys open it. */
export function openOnKeys(event: KeyboardEvent<HTMLSelectElement>): void {
  const isChoosing = /^(Arrow.*|Home|End|Page.*|\S)$/.test(event.key) && !event.ctrlKey && !event.metaKey;
  if (!isChoosing || !event.currentTarget.showPicker) return;
  event.preventDefault();
  event.currentTarget.showPicker();
}

interface Props {
  label: string;
  prompt: string;
  options: string[];
  onChoose: (option: string) => void;
}

/** A list to pick from, which keeps no choice. */
export function Menu({ label, prompt, options, onChoose }: Props) {
  return (
    <select
      className="more"
      aria-label={label}
      value=""
      onKeyDown={openOnKeys}
      onChange={(event) => onChoose(event.target.value)}
    >
      <option value="">{prompt}</option>
      {options.map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}
