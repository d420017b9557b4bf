import { Background, MiniMap, ReactFlow, useViewportStore } from "@xyflow/react";
import type { DragEvent } from "react";
import type { Project } from "../api/types";
import { inspect, openScope, useView } from "../state/view";
import { colorOf } from "../ui/Icon";
import { Card } from "./Card";
import type { CardNode } from "./cards";
import type { WireEdge } from "./edges";
import { Breadcrumbs, Empty, Legend, Tools } from "./Overlays";
import { useCamera } from "./useCamera";
import { useEditing } from "./useEditing";
import { useGraph } from "./useGraph";

/** The type of the data in a drag from the palette. */
export const DRAGGED_COMPONENT = "application/x-lodestate-component";

const NODE_TYPES = { card: Card };
const DELETE_KEYS = ["Delete", "Backspace"];

/** Below this zoom a card's details cannot be read, and only its name is drawn. */
const FAR = 0.4;

const miniColor = (node: CardNode) => colorOf(node.data.component);

let waiting: ReturnType<typeof setTimeout> | undefined;

/** A composite's panel waits for a second click, which it might otherwise cover. */
function choose(_: unknown, { id, data }: CardNode) {
  clearTimeout(waiting);
  if (data.gone || useView.getState().panel === "plan") useView.setState({ selected: id, panel: "plan" });
  else if (data.childCount > 0) waiting = setTimeout(() => inspect(id), 250);
  else inspect(id);
}

function open(_: unknown, { id, data }: CardNode) {
  clearTimeout(waiting);
  if (data.childCount > 0) openScope(id);
  else if (!data.gone) inspect(id);
}

function deselect() {
  useView.setState(({ panel }) => ({ selected: null, panel: panel === "instance" ? null : panel }));
}

export function Canvas({ project }: { project: Project }) {
  const { nodes, setNodes, edges, setEdges } = useGraph(project);
  const editing = useEditing();
  const theme = useView((view) => view.theme);
  const wiring = useView((view) => view.dragged !== null);
  const far = useViewportStore((viewport) => viewport.transform[2] < FAR);
  const camera = useCamera(nodes);

  const drop = (event: DragEvent) => {
    const component = event.dataTransfer.getData(DRAGGED_COMPONENT);
    event.preventDefault();
    if (component) void editing.add(component, { x: event.clientX, y: event.clientY });
  };

  return (
    <div ref={camera.frame} className={`canvas${wiring ? " wiring" : ""}${far ? " far" : ""}`}>
      <ReactFlow<CardNode, WireEdge>
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        onNodesChange={(changes) => setNodes((all) => changes.applyTo(all))}
        onEdgesChange={(changes) => setEdges((all) => changes.applyTo(all))}
        onNodeClick={choose}
        onNodeDoubleClick={open}
        onPaneClick={deselect}
        onNodeDragStop={editing.pin}
        onConnectStart={(_, { nodeId, handleId, handleType }) =>
          editing.grab(nodeId, handleType === "source" ? "output" : "input", handleId)
        }
        onConnectEnd={() => useView.setState({ dragged: null })}
        isValidConnection={editing.fits}
        onConnect={editing.connect}
        onBeforeDelete={editing.remove}
        onDragOver={(event) => event.preventDefault()}
        onDrop={drop}
        onMoveStart={camera.onMoveStart}
        deleteKeyCode={DELETE_KEYS}
        connectOnClick={false}
        elevateEdgesOnSelect={false}
        zoomOnDoubleClick={false}
        minZoom={0.05}
        maxZoom={1.6}
        forceColorMode={theme}
      >
        <Background gap={22} size={1.4} />
        {nodes.length > 20 && !far && (
          <MiniMap<CardNode> pannable zoomable nodeColor={miniColor} position="top-right" />
        )}
      </ReactFlow>
      <Breadcrumbs project={project.name} />
      <Tools onZoom={camera.zoom} onFit={camera.fit} onTidy={() => editing.tidy().then(camera.fit)} />
      {edges.length > 0 && <Legend />}
      {project.instances.length === 0 && <Empty project={project} />}
    </div>
  );
}
