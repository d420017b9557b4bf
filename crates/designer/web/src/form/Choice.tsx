import { printed } from "../api/json";
import type { Json } from "../api/types";
import { write } from "../state/edits";
import type { InputProps } from "./context";

export function Choice({ id, place, value, fallback, invalid, options }: InputProps & { options: Json[] }) {
  const choose = (text: string) =>
    write(
      place,
      options.find((option) => printed(option) === text),
    );
  return (
    <select
      id={id}
      value={printed(value)}
      aria-invalid={invalid}
      onChange={(event) => choose(event.target.value)}
    >
      <option value="">{printed(fallback) ? `${printed(fallback)} (default)` : "not set"}</option>
      {options.map(printed).map((option) => (
        <option key={option}>{option}</option>
      ))}
    </select>
  );
}
