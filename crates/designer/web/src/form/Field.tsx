import { Braces, ChevronRight, X } from "lucide-react";
import { useContext, useId, useState } from "react";
import { edit } from "../state/server";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { Group, List, MapFields } from "./Collections";
import { type FieldProps, FormContext, isUnder } from "./context";
import { controlOf } from "./control";
import { Choice, Text } from "./Inputs";
import { Problems } from "./Problems";
import { SourceEditor } from "./SourceEditor";

/** One value of any shape, with its documentation and its errors. */
export function Field({ label, path, shape, value, required, fresh }: FieldProps) {
  const { shapes, instance, diagnostics } = useContext(FormContext);
  const id = useId();
  const [asYaml, setAsYaml] = useState(false);
  const [opened, setOpened] = useState<boolean>();
  const control = controlOf(shapes, shape, value);
  const place = { instance, path };
  const isSet = value !== undefined;
  const simple = control.kind === "text" || control.kind === "choice";
  const open = simple || asYaml || (opened ?? (isSet || !!fresh || !!required));
  const delegates = open && !simple && !asYaml && control.kind !== "yaml";
  const problems = diagnostics.filter(
    (one) => isUnder(one, path) && (!delegates || one.path.length === path.length),
  );
  const docs = control.description?.split(/\n\n| More info: /)[0];
  const name = (
    <>
      {label}
      {required && <b className="required">*</b>}
    </>
  );
  const input = { id, place, value, fresh, invalid: problems.length > 0 };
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
        {isSet && (
          <IconButton icon={X} label={`Remove ${label}`} onClick={() => edit({ op: "unset", place })} />
        )}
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
          <Text key={JSON.stringify(value)} {...input} control={control} />
        ) : control.kind === "choice" ? (
          <Choice {...input} control={control} />
        ) : control.kind === "group" ? (
          <Group path={path} value={value} fields={control.fields} required={control.required} />
        ) : control.kind === "map" ? (
          <MapFields path={path} value={value} item={control.item} />
        ) : (
          <List path={path} value={value} item={control.item} />
        )}
        {simple && <Problems diagnostics={problems} />}
      </div>
    </div>
  );
}
