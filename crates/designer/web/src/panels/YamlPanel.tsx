import { useState } from "react";
import { SourceEditor } from "../form/SourceEditor";
import { Panel } from "../ui/Panel";
import { Tabs } from "../ui/Tabs";

export function YamlPanel({ files }: { files: string[] }) {
  const [chosen, setChosen] = useState<string>();
  const file = files.find((name) => name === chosen) ?? files[0] ?? "";
  return (
    <Panel label="Project YAML" wide>
      <Tabs tabs={files} current={file} onChoose={setChosen} />
      <div className="whole-file">
        <SourceEditor key={file} place={{ file, path: [] }} label={file} numbered />
      </div>
    </Panel>
  );
}
