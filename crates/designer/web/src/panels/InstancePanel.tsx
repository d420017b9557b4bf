import { Trash2 } from "lucide-react";
import { useState } from "react";
import type { Instance, Project } from "../api/types";
import { problemsOf } from "../canvas/cards";
import { SourceEditor } from "../editor/SourceEditor";
import { Problems } from "../form/Problems";
import { LiveTab } from "../live/LiveTab";
import { remove, rename } from "../state/edits";
import { shortName } from "../state/names";
import { useView } from "../state/view";
import { ComponentIcon } from "../ui/Icon";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Panel } from "../ui/Panel";
import { Tabs } from "../ui/Tabs";
import { InstanceForm } from "./InstanceForm";
import { Neighbours } from "./Neighbours";

const TABS = ["Settings", "YAML", "Live"] as const;

export function InstancePanel({
  project,
  instance,
  gone,
}: {
  project: Project;
  instance: Instance;
  gone?: boolean;
}) {
  const { name, key, parent } = instance;
  const isEditable = !parent && !gone;
  const isMember = isEditable && key !== name;
  const tab = useView((view) => (isEditable ? view.tab : "Live"));
  const component = project.components.find(({ id }) => id === instance.type);
  const diagnostics = problemsOf(project)(instance);
  const members = project.instances.filter((other) => !other.parent && other.key === key).length;
  const sharing = isMember && (
    <Notice
      tone="change"
      text={`What you change below, you change for all ${members} instances of \`${key}\`.`}
    />
  );
  const heading = (
    <>
      <ComponentIcon component={component} />
      <div className="titles">
        {isEditable && !isMember ? <Name name={name} /> : <h2>{shortName(name)}</h2>}
        <code>{instance.type}</code>
      </div>
      {isEditable && !isMember && (
        <IconButton icon={Trash2} label="Delete" onClick={() => remove([name], [])} />
      )}
    </>
  );
  return (
    <Panel label="Instance" heading={heading}>
      {isEditable && <Tabs tabs={TABS} current={tab} onChoose={(tab) => useView.setState({ tab })} />}
      <div className="scroll">
        {parent && !gone && (
          <p className="hint">
            Part of the composite <code>{parent}</code>, whose file defines it.
          </p>
        )}
        <Neighbours wires={project.wires} instance={name} />
        {tab === "Settings" && (
          <InstanceForm
            project={project}
            instance={instance}
            component={component}
            diagnostics={diagnostics}
            sharing={sharing}
          />
        )}
        {tab === "YAML" && (
          <>
            {sharing}
            <SourceEditor place={{ instance: name, path: [] }} label={`${name} as YAML`} numbered />
          </>
        )}
        {tab !== "Settings" && <Problems diagnostics={diagnostics} located />}
        {tab === "Live" && <LiveTab instance={name} />}
      </div>
    </Panel>
  );
}

function Name({ name }: { name: string }) {
  const [typed, setTyped] = useState<string>();
  const [isSaving, setSaving] = useState(false);
  const save = async () => {
    if (typed === undefined || isSaving) return;
    setSaving(true);
    if (typed.trim() !== name) await rename(name, typed.trim());
    setSaving(false);
    setTyped((latest) => (latest === typed ? undefined : latest));
  };
  return (
    <input
      className="name"
      aria-label="Instance name"
      title="Rename; references follow"
      value={typed ?? name}
      spellCheck={false}
      onChange={(event) => setTyped(event.target.value)}
      onBlur={() => document.hasFocus() && save()}
      onKeyDown={(event) => {
        if (event.key === "Enter") void save();
        if (event.key === "Escape") setTyped(undefined);
      }}
    />
  );
}
