import { SourceEditor } from "../editor/SourceEditor";
import { useView } from "../state/view";
import { Panel } from "../ui/Panel";
import { Tabs } from "../ui/Tabs";

export function YamlPanel({ files }: { files: string[] }) {
  const chosen = useView((view) => view.file);
  const file = files.find((name) => name === chosen) ?? files[0] ?? "";
  return (
    <Panel label="Project YAML" wide>
      <Tabs tabs={files} current={file} onChoose={(file) => useView.setState({ file })} />
      <div className="whole-file">
        <SourceEditor key={file} place={{ file, path: [] }} label={file} numbered />
      </div>
    </Panel>
  );
}
