import { Braces, ChevronRight, X } from "lucide-react";
import { useContext, useId, useState } from "react";
import { edit } from "../state/server";
import { IconButton } from "../ui/IconButton";
import { Prose } from "../ui/Prose";
import { Group, List, MapFields } from "./Collections";
import { type FieldProps, FormContext, isUnder } from "./context";
import { Choice, Text } from "./Inputs";
import { Problems } from "./Problems";
import { SourceEditor } from "./SourceEditor";
import { shapeOf } from "./schema";

/** One value of any shape, with its documentation and its errors. */
export function Field({ label, path, schema, value, required, fresh }: FieldProps) {
  const { root, instance, diagnostics } = useContext(FormContext);
  const id = useId();
  const [asYaml, setAsYaml] = useState(false);
  const [opened, setOpened] = useState<boolean>();
  const shape = shapeOf(root, schema, value);
  const place = { instance, path };
  const isSet = value !== undefined;
  const simple = shape.kind === "text" || shape.kind === "choice";
  const open = simple || asYaml || (opened ?? (isSet || !!fresh || !!required));
  const delegates = open && !simple && !asYaml && shape.kind !== "yaml";
  const problems = diagnostics.filter(
    (one) => isUnder(one, path) && (!delegates || one.path.length === path.length),
  );
  const docs = shape.description?.split(/\n\n| More info: /)[0];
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
        {shape.kind !== "yaml" && (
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
          <p className="docs" title={shape.description}>
            <Prose text={docs} />
          </p>
        )}
        {!simple && <Problems diagnostics={problems} />}
        {!open ? null : asYaml || shape.kind === "yaml" ? (
          <SourceEditor place={place} label={`${label} as YAML`} />
        ) : shape.kind === "text" ? (
          <Text key={JSON.stringify(value)} {...input} shape={shape} />
        ) : shape.kind === "choice" ? (
          <Choice {...input} shape={shape} />
        ) : shape.kind === "group" ? (
          <Group path={path} value={value} properties={shape.properties} required={shape.required} />
        ) : shape.kind === "map" ? (
          <MapFields path={path} value={value} item={shape.item} />
        ) : (
          <List path={path} value={value} item={shape.item} />
        )}
        {simple && <Problems diagnostics={problems} />}
      </div>
    </div>
  );
}
