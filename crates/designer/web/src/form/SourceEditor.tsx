import { type KeyboardEvent, useState } from "react";
import { messageOf } from "../api/client";
import type { Place } from "../api/types";
import { useReply } from "../api/useReply";
import { tryEdit, useServer } from "../state/server";
import { useView } from "../state/view";
import { Notice } from "../ui/Notice";
import { Highlighted } from "./Highlighted";

/** Edits the file's own text at one place. The server refuses a save if that text has changed meanwhile. */
export function SourceEditor({
  place,
  label,
  numbered,
}: {
  place: Place;
  label: string;
  numbered?: boolean;
}) {
  const key = JSON.stringify(place);
  const revision = useServer(({ project }) => project?.revision);
  const { reply: current, error } = useReply<string>("source", place, revision);
  const draft = useView((view) => view.drafts[key]);
  const [refusal, setRefusal] = useState<string>();
  if (current === undefined) return error ? <Notice tone="bad" text={error} /> : null;

  const text = draft?.text ?? current;
  const was = draft?.was ?? current;
  const setText = (text: string) => {
    setRefusal(undefined);
    useView.setState(({ drafts }) => ({
      drafts: { ...drafts, [key]: text === was ? undefined : { was, text } },
    }));
  };
  const discard = () => setText(was);
  const save = () =>
    tryEdit({ op: "source", place, was, text }).then(discard, (error) => setRefusal(messageOf(error)));
  const onKeyDown = (event: KeyboardEvent) => {
    if (!(event.ctrlKey || event.metaKey) || (event.key !== "s" && event.key !== "Enter")) return;
    event.preventDefault();
    if (draft) void save();
  };
  const overtaken = was !== current && text !== current;
  return (
    <div className={numbered ? "source numbered" : "source"}>
      <div className="source-scroll">
        <div className="source-text">
          <Highlighted text={text} />
          <textarea
            aria-label={label}
            value={text}
            wrap="off"
            spellCheck={false}
            onChange={(event) => setText(event.target.value)}
            onKeyDown={onKeyDown}
          />
        </div>
      </div>
      {overtaken && (
        <Notice
          tone="change"
          text="This text has changed in the file. Copy what you need, then discard your version."
        />
      )}
      {refusal && <Notice tone="bad" text={refusal} />}
      {draft && (
        <div className="actions">
          <button type="button" className="button" onClick={discard}>
            Discard
          </button>
          <button type="button" className="button primary" disabled={overtaken} onClick={save}>
            Save
          </button>
        </div>
      )}
    </div>
  );
}
