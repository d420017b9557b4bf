import { Background, MiniMap, ReactFlow, useViewportStore } from "@xyflow/react";
import type { DragEvent, KeyboardEvent, MouseEvent } from "react";
import type { Project } from "../api/types";
import { useServer } from "../state/server";
import { survey } from "../state/survey";
import { inspect, openScope, select, useView } from "../state/view";
import { colorOf } from "../ui/Icon";
import { focusPanel } from "../ui/Panel";
import { Bare, Card } from "./Card";
import { type CardNode, CROWD } from "./cards";
import type { WireEdge } from "./edges";
import { Breadcrumbs, Legend, Tools } from "./Overlays";
import { LEAST_ZOOM, useCamera } from "./useCamera";
import { useEditing } from "./useEditing";
import { useGraph } from "./useGraph";

/** The type of the data in a drag from the palette. */
export const DRAGGED_COMPONENT = "application/x-lodestate-component";

const NODE_TYPES = { card: Card };

/** Below this zoom a card's details cannot be read, and only its name is drawn. */
const FAR = 0.4;

const miniColor = (node: CardNode) => colorOf(node.data.component);

let waiting: ReturnType<typeof setTimeout> | undefined;

/** A composite's panel waits for a second click, which it might otherwise cover. */
function choose({ target }: MouseEvent, { id, data }: CardNode) {
  clearTimeout(waiting);
  const isOnPlan = target instanceof Element && target.closest(".badges") !== null;
  const { panel } = useView.getState();
  const { plan, progress } = survey(useServer.getState());
  if (panel === "plan" || (isOnPlan && (plan || progress(id)))) {
    select(id);
    useView.setState({ panel: "plan" });
  } else if (data.childCount > 0) {
    waiting = setTimeout(() => inspect(id), 250);
  } else {
    inspect(id);
  }
}

function open(_: unknown, { id, data }: CardNode) {
  clearTimeout(waiting);
  if (data.childCount > 0) openScope(id);
  else inspect(id);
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

  const isCrowded = nodes.length > CROWD;
  const isFocused =
    useView((view) => view.selected !== null) && nodes.some(({ className }) => className === "near");

  /** The keys of the canvas count only while one of its cards or wires has the focus. */
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.repeat || !(event.target instanceof Element) || event.target.closest("button")) return;
    const card = event.target.closest(".react-flow__node")?.getAttribute("data-id");
    if (event.key === "Delete" || event.key === "Backspace") {
      if (event.target.closest(".selected, .react-flow__nodesselection")) editing.removeSelected();
    } else if (event.key === "Enter" && card) {
      inspect(card);
      focusPanel();
    }
  };
  const onKeyUp = (event: KeyboardEvent) => {
    if (event.key.startsWith("Arrow") && nodes.some(({ selected }) => selected)) void editing.pin();
  };
  const drop = (event: DragEvent) => {
    const component = event.dataTransfer.getData(DRAGGED_COMPONENT);
    event.preventDefault();
    if (component) void editing.add(component, { x: event.clientX, y: event.clientY });
  };

  return (
    <div
      ref={camera.frame}
      className={["canvas", wiring && "wiring", far && "far", isFocused && "focused"]
        .filter(Boolean)
        .join(" ")}
    >
      <Bare value={far && isCrowded}>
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
          onKeyDown={onKeyDown}
          onKeyUp={onKeyUp}
          onDragOver={(event) => event.preventDefault()}
          onDrop={drop}
          onMoveStart={camera.onMoveStart}
          deleteKeyCode={null}
          onlyRenderVisibleElements={isCrowded && !far}
          connectOnClick={false}
          elevateEdgesOnSelect={false}
          zoomOnDoubleClick={false}
          minZoom={LEAST_ZOOM}
          maxZoom={1.6}
          forceColorMode={theme}
        >
          <Background gap={22} size={1.4} />
          {nodes.length > 20 && nodes.length < 400 && !far && (
            <MiniMap<CardNode> pannable zoomable nodeColor={miniColor} position="top-right" />
          )}
        </ReactFlow>
      </Bare>
      <Breadcrumbs project={project.name} />
      <Tools onZoom={camera.zoom} onFit={camera.fit} onTidy={() => editing.tidy().then(camera.fit)} />
      {edges.length > 0 && <Legend />}
    </div>
  );
}
