import { type FocusEvent, useCallback, useEffect, useRef, useState } from "react";
import { messageOf } from "../api/client";
import type { Place } from "../api/types";
import { discard, keep, keyOf, loadSource, save, typeInSource, useDrafts } from "../state/drafts";
import { schemaOf, useServer } from "../state/server";
import { Notice } from "../ui/Notice";
import { CodeEditor } from "./CodeEditor";
import { completeAt } from "./completion";
import { marksIn } from "./marks";

interface Props {
  place: Place;
  label: string;
  numbered?: boolean;
}

/** Edits the file's own text at one place, and saves it when the user leaves. */
export function SourceEditor({ place, label, numbered }: Props) {
  const key = keyOf("source", place);
  const project = useServer((server) => server.project);
  const draft = useDrafts(({ drafts }) => drafts[key]);
  const loaded = useDrafts(({ sources }) => sources[key]);
  const [error, setError] = useState<string>();
  const latest = useRef({ place, source: loaded });
  // After a rename the place has a new key, and the editor must not go while its text is fetched.
  const source = loaded ?? latest.current.source;
  latest.current = { place, source };

  // biome-ignore lint/correctness/useExhaustiveDependencies: these say when the text may be another
  useEffect(() => {
    loadSource(latest.current.place).then(
      () => setError(undefined),
      (error) => setError(messageOf(error)),
    );
  }, [key, project?.revision]);
  useEffect(() => () => void save("source", latest.current.place), []);
  const marks = useCallback(
    (text: string) => (project ? marksIn(text, latest.current.place, project) : []),
    [project],
  );

  const failure = error && <Notice tone="bad" text={error} />;
  const text = draft?.text ?? (error ? undefined : source);
  if (text === undefined || !project) return failure;

  const isOvertaken = draft && source !== undefined && draft.was !== source;
  const onBlur = ({ currentTarget, relatedTarget }: FocusEvent) => {
    if (document.hasFocus() && !currentTarget.contains(relatedTarget)) void save("source", place);
  };
  const onSave = () => {
    if (isOvertaken) keep({ ...draft, was: source });
    void save("source", place);
  };
  return (
    <fieldset className="source" onBlur={onBlur}>
      <CodeEditor
        text={text}
        label={label}
        numbered={numbered}
        onChange={(typed) => typeInSource(place, typed, source ?? "")}
        onSave={() => save("source", place)}
        complete={(typed, caret) => completeAt(typed, caret, place, { project, schemaOf })}
        marksIn={marks}
      />
      {failure}
      {isOvertaken && (
        <Notice tone="change" text="This text has changed in the file, where you have changed it too." />
      )}
      {draft?.problem && <Notice tone="bad" text={`Not saved: ${draft.problem}`} />}
      {draft && (
        // biome-ignore lint/a11y/noStaticElementInteractions: the editor keeps the focus, so that a click is not leaving it
        <div className="actions start" onMouseDown={(event) => event.preventDefault()}>
          <button type="button" className={isOvertaken ? "button" : "button primary"} onClick={onSave}>
            {isOvertaken ? "Overwrite the file" : "Save"}
          </button>
          <button type="button" className="button" onClick={() => discard(draft)}>
            Discard
          </button>
        </div>
      )}
    </fieldset>
  );
}
