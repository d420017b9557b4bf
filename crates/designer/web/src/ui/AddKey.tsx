import { useState } from "react";

/** Asks for a name, which counts on Enter and on leaving. */
export function AddKey({
  label,
  placeholder,
  onAdd,
}: {
  label: string;
  placeholder: string;
  onAdd: (key: string, isEntered: boolean) => void;
}) {
  const [text, setText] = useState("");
  const add = (isEntered: boolean) => {
    if (text.trim()) onAdd(text.trim(), isEntered);
    setText("");
  };
  return (
    <input
      className="more"
      placeholder={placeholder}
      aria-label={label}
      value={text}
      spellCheck={false}
      onChange={(event) => setText(event.target.value)}
      onBlur={() => document.hasFocus() && add(false)}
      onKeyDown={(event) => {
        if (event.key !== "Enter" || event.nativeEvent.isComposing) return;
        event.preventDefault();
        add(true);
      }}
    />
  );
}
