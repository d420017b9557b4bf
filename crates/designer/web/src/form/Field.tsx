import { Braces, ChevronRight, X } from "lucide-react";
import { useContext, useId, useState } from "react";
import { SourceEditor } from "../editor/SourceEditor";
import { keyOf, useDrafts } from "../state/drafts";
import { announce, write } from "../state/edits";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { Choice } from "./Choice";
import { Group, List, MapFields } from "./Collections";
import { type FieldProps, FormContext, isUnder, useDraftedUnder } from "./context";
import { controlOf } from "./control";
import { Problems } from "./Problems";
import { Text } from "./Text";
import { startsOpen } from "./usual";

/** One value of any shape, with its documentation and its errors. */
export function Field({ label, path, shape, value, required, fresh, entry, inherited }: FieldProps) {
  const { shapes, instance, diagnostics, remark } = useContext(FormContext);
  const id = useId();
  const place = { instance, path };
  const hasSourceDraft = useDrafts(({ drafts }) => keyOf("source", place) in drafts);
  const hasDraftWithin = useDraftedUnder(path).length > 0;
  const isSet = value !== undefined;
  const [asYaml, setAsYaml] = useState(hasSourceDraft);
  const [opened, setOpened] = useState<boolean>();
  if (opened === undefined && (isSet || fresh || required || hasDraftWithin || startsOpen(path.at(-1))))
    setOpened(true);
  const control = controlOf(shapes, shape, value ?? inherited);
  const simple = control.kind === "text" || control.kind === "choice";
  const open = simple || asYaml || !!opened;
  const delegates = open && !simple && !asYaml && control.kind !== "yaml";
  const problems = diagnostics.filter(
    (one) => isUnder(one, path) && (!delegates || one.path.length === path.length),
  );
  const docs = control.description?.split(/\n\n| More info: /)[0];
  const note = remark?.(path, value);
  const name = (
    <>
      {label}
      {required && <b className="required">*</b>}
      {hasSourceDraft && !asYaml && control.kind !== "yaml" && <span className="badge change">unsaved</span>}
    </>
  );
  const remove = async () =>
    (await write(place, undefined)) && !simple && announce(`Removed \`${path.join(".")}\`.`);
  const input = { id, place, value, fallback: inherited ?? control.default, invalid: problems.length > 0 };
  return (
    <div className={`field${isSet ? " set" : ""}${simple ? "" : " nested"}`} data-field={path.join(".")}>
      <div className="field-head">
        {simple ? (
          <label htmlFor={id}>{name}</label>
        ) : (
          <button type="button" className="fold" aria-expanded={open} onClick={() => setOpened(!open)}>
            <ChevronRight /> {name}
          </button>
        )}
        {control.kind !== "yaml" && (
          <IconButton
            icon={Braces}
            label={`Edit ${label} as YAML`}
            pressed={asYaml}
            onClick={() => setAsYaml(!asYaml)}
          />
        )}
        {isSet && <IconButton icon={X} label={`Remove ${label}`} onClick={remove} />}
      </div>
      <div className="field-body">
        {docs && (
          <p className="docs" title={control.description}>
            <Prose text={docs} />
          </p>
        )}
        {!simple && <Problems diagnostics={problems} />}
        {!open ? null : asYaml || control.kind === "yaml" ? (
          <SourceEditor place={place} label={`${label} as YAML`} />
        ) : control.kind === "text" ? (
          <Text {...input} control={control} fresh={fresh} entry={entry} />
        ) : control.kind === "choice" ? (
          <Choice {...input} options={control.options} />
        ) : control.kind === "group" ? (
          <Group path={path} value={value} fields={control.fields} required={control.required} />
        ) : control.kind === "map" ? (
          <MapFields path={path} value={value} item={control.item} inherited={inherited} />
        ) : (
          <List path={path} value={value} item={control.item} />
        )}
        {note && (
          <p className="remark">
            <Prose text={note} />
          </p>
        )}
        {simple && <Problems diagnostics={problems} />}
      </div>
    </div>
  );
}
