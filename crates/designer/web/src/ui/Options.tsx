// A list of choices under a text field, which keeps the focus.

import type { KeyboardEvent, ReactNode } from "react";

/** The index that an arrow key moves to; nothing for any other key. */
export function stepped(event: KeyboardEvent, active: number, count: number): number | undefined {
  if (count === 0 || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return undefined;
  event.preventDefault();
  return event.key === "ArrowDown" ? (active + 1) % count : (Math.max(active, 0) + count - 1) % count;
}

interface Props {
  id: string;
  options: { key: string; content: ReactNode }[];
  active: number;
  onChoose: (index: number) => void;
}

const reveal = (option: HTMLElement | null): void => void option?.scrollIntoView({ block: "nearest" });

export function Options({ id, options, active, onChoose }: Props) {
  return (
    <div id={id} className="options" role="listbox">
      {options.map(({ key, content }, index) => (
        <button
          key={key}
          ref={index === active ? reveal : undefined}
          id={`${id}-${index}`}
          type="button"
          role="option"
          tabIndex={-1}
          aria-selected={index === active}
          onMouseDown={(event) => event.preventDefault()}
          onClick={() => onChoose(index)}
        >
          {content}
        </button>
      ))}
    </div>
  );
}
