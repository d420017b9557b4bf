import {
  type ChangeEvent,
  type ClipboardEvent,
  type KeyboardEvent,
  useEffect,
  useRef,
  useState,
} from "react";
import { flushSync } from "react-dom";
import { isConcealed, printed } from "../api/json";
import { discard, keyOf, save, typeInField, useDrafts } from "../state/drafts";
import { Notice } from "../ui/Notice";
import type { InputProps } from "./context";
import { type Control, typed } from "./control";
import { useReferences } from "./useReferences";

interface Props extends InputProps {
  control: Control & { kind: "text" };
  fresh?: boolean;
  entry?: boolean;
}

/** Saves on Enter or on leaving. It shows the file's value unless the user is changing that. */
export function Text({ id, place, value, fallback, invalid, control, fresh, entry }: Props) {
  const draft = useDrafts(({ drafts }) => drafts[keyOf("field", place)]);
  const hidden = isConcealed(value);
  const saved = hidden ? "" : printed(value);
  // A credential is hidden once it is saved, and its user may be half way through typing it.
  const [typedHere, setTypedHere] = useState("");
  const text = draft ? (draft.isRefused ? saved : draft.text) : hidden ? typedHere : saved;
  const [tall, setTall] = useState(false);
  if (!tall && text.includes("\n")) setTall(true);

  const setText = (next: string) => {
    setTypedHere(next);
    // To empty a hidden value's field is to leave that value alone.
    if (hidden && !next) discard({ kind: "field", place });
    else if (next === saved) typeInField(place, next, value);
    else typeInField(place, next, next || entry ? typed(next, control, value) : undefined);
  };
  const references = useReferences(`${id}-references`, place.instance, setText);
  const focus = () => document.getElementById(id)?.focus();
  const latest = useRef(place);
  latest.current = place;
  useEffect(() => () => void save("field", latest.current), []);

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.nativeEvent.isComposing || references.takes(event)) return;
    const isCommand = event.ctrlKey || event.metaKey;
    if (event.key === "Escape" && !tall) {
      setTypedHere("");
      discard({ kind: "field", place });
    } else if ((event.key === "Enter" && (!tall || isCommand)) || (event.key === "s" && isCommand)) {
      event.preventDefault();
      void save("field", place);
    }
  };
  // A one-line field would silently join the lines.
  const onPaste = (event: ClipboardEvent<HTMLInputElement>) => {
    const pasted = event.clipboardData.getData("text").replaceAll("\r\n", "\n");
    if (!pasted.trim().includes("\n")) return;
    event.preventDefault();
    const start = text.slice(0, event.currentTarget.selectionStart ?? 0) + pasted;
    const end = text.slice(event.currentTarget.selectionEnd ?? 0);
    flushSync(() => setText(start + end));
    document
      .querySelector<HTMLTextAreaElement>(`#${CSS.escape(id)}`)
      ?.setSelectionRange(start.length, start.length);
    focus();
  };
  const common = {
    id,
    value: text,
    // A map gives the focus to its new entry itself, unless its user has gone elsewhere.
    autoFocus: fresh && value === undefined && !(entry && typeof place.path.at(-1) === "string"),
    spellCheck: false,
    "aria-invalid": invalid,
    "aria-activedescendant": references.activeId,
    placeholder: hidden
      ? "Hidden. Type to replace it"
      : control.secret
        ? "${{ secrets.name }}"
        : isConcealed(fallback)
          ? "Hidden"
          : printed(fallback),
    onChange: ({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => {
      setText(target.value);
      void references.suggest(target);
    },
    onKeyDown,
    onBlur: () => {
      references.close();
      // One who goes to another window, to copy something, has not finished.
      if (!document.hasFocus()) return;
      setTypedHere("");
      void save("field", place);
    },
  };
  return (
    <>
      {tall ? (
        <textarea {...common} rows={Math.min(text.split("\n").length + 1, 12)} />
      ) : (
        <input {...common} autoComplete="off" onPaste={onPaste} />
      )}
      {references.list}
      {draft?.problem && (
        <Notice tone="bad" text={`Not saved: ${draft.problem}`}>
          {draft.isRefused && <pre className="typed">{draft.text}</pre>}
          <div className="actions start">
            <button
              type="button"
              className="button"
              onClick={() => {
                setText(draft.text);
                focus();
              }}
            >
              Edit again
            </button>
            <button type="button" className="button" onClick={() => discard(draft)}>
              Discard
            </button>
          </div>
        </Notice>
      )}
    </>
  );
}
