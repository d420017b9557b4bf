import { useState } from "react";
import { flushSync } from "react-dom";

interface Props {
  label: string;
  placeholder: string;
  onEnter: (name: string) => void;
  /** With this, Tab counts as Enter. Without, the name stays where it is when the user leaves. */
  onLeave?: (name: string) => void;
}

/** Asks for a name. */
export function AddKey({ label, placeholder, onEnter, onLeave }: Props) {
  const [text, setText] = useState("");
  const name = text.trim();
  return (
    <input
      className="more"
      placeholder={placeholder}
      aria-label={label}
      value={text}
      spellCheck={false}
      onChange={(event) => setText(event.target.value)}
      onBlur={() => {
        if (!name || !onLeave || !document.hasFocus()) return;
        setText("");
        onLeave(name);
      }}
      onKeyDown={(event) => {
        if (event.key === "Escape") setText("");
        const isDone = event.key === "Enter" || (event.key === "Tab" && !event.shiftKey && onLeave);
        if (!name || !isDone || event.nativeEvent.isComposing) return;
        event.preventDefault();
        flushSync(() => setText(""));
        onEnter(name);
      }}
    />
  );
}
