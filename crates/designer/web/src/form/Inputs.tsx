import { type KeyboardEvent, useState } from "react";
import { isConcealed } from "../api/json";
import type { Json, Place } from "../api/types";
import { edit } from "../state/server";
import { type Control, typed } from "./control";
import { References } from "./References";

interface Props<Kind> {
  id: string;
  place: Place;
  value: Json | undefined;
  control: Control & { kind: Kind };
  fresh?: boolean;
  invalid: boolean;
}

const printed = (value: Json | undefined) =>
  value === undefined || typeof value === "object" ? "" : String(value);

/** Saves on Enter or on leaving. Its key is its value, so a change in the file replaces what was typed. */
export function Text({ id, place, value, control, fresh, invalid }: Props<"text">) {
  const hidden = isConcealed(value);
  const saved = hidden ? "" : printed(value);
  const [text, setText] = useState(saved);
  const [tall, setTall] = useState(saved.includes("\n"));
  const common = {
    id,
    value: text,
    autoFocus: (fresh && value === undefined) || (tall && !saved.includes("\n")),
    spellCheck: false,
    "aria-invalid": invalid,
    placeholder: hidden
      ? "Hidden. Type to replace it"
      : control.secret
        ? "${{ secrets.name }}"
        : printed(control.default),
    onChange: (event: { target: { value: string } }) => setText(event.target.value),
    onBlur: () => {
      if (text !== saved)
        void edit(text ? { op: "set", place, value: typed(text, control) } : { op: "unset", place });
    },
  };
  if (tall) return <textarea {...common} rows={Math.min(text.split("\n").length + 1, 12)} />;
  const onKeyDown = (event: KeyboardEvent<HTMLInputElement>) => {
    if (event.key === "Escape") setText(saved);
    else if (event.key === "Enter") event.currentTarget.blur();
  };
  const referring = text.startsWith("$");
  return (
    <>
      <input
        {...common}
        autoComplete="off"
        list={referring ? `${id}-references` : undefined}
        onKeyDown={onKeyDown}
        onPaste={(event) => {
          // A one-line field would silently join the lines.
          const pasted = event.clipboardData.getData("text");
          if (!pasted.trim().includes("\n")) return;
          event.preventDefault();
          const { selectionStart, selectionEnd } = event.currentTarget;
          setText(text.slice(0, selectionStart ?? 0) + pasted + text.slice(selectionEnd ?? 0));
          setTall(true);
        }}
      />
      {referring && <References id={`${id}-references`} except={place.instance} />}
    </>
  );
}

export function Choice({ id, place, value, control, invalid }: Props<"choice">) {
  const choose = (text: string) => {
    const chosen = control.options.find((option) => printed(option) === text);
    void edit(chosen === undefined ? { op: "unset", place } : { op: "set", place, value: chosen });
  };
  const fallback = printed(control.default);
  return (
    <select
      id={id}
      value={printed(value)}
      aria-invalid={invalid}
      onChange={(event) => choose(event.target.value)}
    >
      <option value="">{fallback ? `${fallback} (default)` : "not set"}</option>
      {control.options.map(printed).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}
