import { Trash2 } from "lucide-react";
import { useState } from "react";
import type { Instance, Project } from "../api/types";
import { Problems } from "../form/Problems";
import { SourceEditor } from "../form/SourceEditor";
import { LiveTab } from "../live/LiveTab";
import { edit } from "../state/server";
import { inspect, isWithin, shortName } from "../state/view";
import { ComponentIcon } from "../ui/Icon";
import { IconButton } from "../ui/IconButton";
import { Panel } from "../ui/Panel";
import { Tabs } from "../ui/Tabs";
import { InstanceForm } from "./InstanceForm";

const TABS = ["Settings", "YAML", "Live"] as const;

export function InstancePanel({ project, instance }: { project: Project; instance: Instance }) {
  const { name, parent } = instance;
  const [tab, setTab] = useState<(typeof TABS)[number]>(parent ? "Live" : "Settings");
  const component = project.components.find(({ id }) => id === instance.type);
  const diagnostics = project.diagnostics.filter((one) => isWithin(one.instance, name));
  const heading = (
    <>
      <ComponentIcon component={component} />
      <div className="titles">
        {parent ? <h2>{shortName(name)}</h2> : <Name name={name} />}
        <code>{instance.type}</code>
      </div>
      {!parent && (
        <IconButton
          icon={Trash2}
          label="Delete"
          onClick={() => edit({ op: "delete", instances: [name], wires: [] })}
        />
      )}
    </>
  );
  return (
    <Panel label="Instance" heading={heading}>
      {!parent && <Tabs tabs={TABS} current={tab} onChoose={setTab} />}
      <div className="scroll">
        {parent && (
          <p className="hint">
            Part of the composite <code>{parent}</code>, whose file defines it.
          </p>
        )}
        {tab === "Settings" ? (
          <InstanceForm
            project={project}
            instance={instance}
            component={component}
            diagnostics={diagnostics}
          />
        ) : (
          <Problems diagnostics={diagnostics} />
        )}
        {tab === "YAML" && (
          <SourceEditor place={{ instance: name, path: [] }} label={`${name} as YAML`} numbered />
        )}
        {tab === "Live" && <LiveTab instance={name} />}
      </div>
    </Panel>
  );
}

function Name({ name }: { name: string }) {
  const [text, setText] = useState(name);
  const rename = async () => {
    if (text === name) return;
    if (await edit({ op: "rename", instance: name, name: text })) inspect(text);
    else setText(name);
  };
  return (
    <input
      className="name"
      aria-label="Instance name"
      title="Rename; references follow"
      value={text}
      spellCheck={false}
      onChange={(event) => setText(event.target.value)}
      onBlur={rename}
      onKeyDown={(event) => {
        if (event.key === "Enter") event.currentTarget.blur();
        if (event.key === "Escape") setText(name);
      }}
    />
  );
}
