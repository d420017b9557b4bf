import { type Connection, useReactFlow, type XYPosition } from "@xyflow/react";
import { useMemo } from "react";
import { field } from "../api/json";
import type { Component, Positions } from "../api/types";
import { announce, attempt, edit, forAll, remove, send } from "../state/edits";
import { useServer } from "../state/server";
import { inspect, useView } from "../state/view";
import { accepts, type CardNode, WIDTH } from "./cards";
import type { WireEdge } from "./edges";
import { clearOf } from "./layout";

/** `k8s.existing-cluster.v1` suggests `cluster`, then `cluster-2`. */
function freshName(type: string): string {
  const { names = [], instances = [] } = useServer.getState().project ?? {};
  const taken = new Set([...names, ...instances.map(({ written }) => field(written, "renamedFrom"))]);
  const word =
    type
      .replace(/\.v\d+$/, "")
      .split(".")
      .at(-1) ?? "";
  const base = word.toLowerCase().replace(/^existing-|[^a-z0-9-]/g, "") || "instance";
  let name = base;
  for (let count = 2; taken.has(name); count++) name = `${base}-${count}`;
  return name;
}

/** The edits that start on the canvas. Each pins the cards where they are, so that none jumps away. */
export function useEditing() {
  const flow = useReactFlow<CardNode, WireEdge>();
  return useMemo(() => {
    const positions = (): Positions =>
      Object.fromEntries(
        flow
          .getNodes()
          .filter(({ data }) => !data.gone)
          .map(({ id, position }) => [id, { x: Math.round(position.x), y: Math.round(position.y) }]),
      );
    const port = (instance: string | null, side: "input" | "output", name: string | null | undefined) =>
      flow.getNode(instance ?? "")?.data.component?.[`${side}s`].find((port) => port.name === name);
    const freeSpot = () => {
      const pane = document.querySelector(".canvas")?.getBoundingClientRect() ?? new DOMRect();
      const { x, y } = flow.screenToFlowPosition({
        x: pane.left + pane.width / 2,
        y: pane.top + pane.height / 2,
      });
      const taken = flow.getNodes().map(({ position, height }) => ({ ...position, height: height ?? 0 }));
      return clearOf(taken, { x: x - WIDTH / 2, y: y - 80, height: 160 }, "x");
    };
    return {
      async add(component: Component["id"], dropped?: XYPosition) {
        const at = dropped && flow.screenToFlowPosition(dropped);
        // The name and the place are chosen once the instance before this one has its own.
        await attempt(async () => {
          const name = freshName(component);
          const point = at ? { x: Math.round(at.x - WIDTH / 2), y: Math.round(at.y - 24) } : freeSpot();
          const placed = useView.getState().mode === "graph" ? { ...positions(), [name]: point } : {};
          await send({ op: "add", name, type: component, positions: placed });
          inspect(name, "Settings");
        });
      },
      pin: () => edit({ op: "move", positions: positions() }),
      tidy: () =>
        edit({ op: "move", positions: Object.fromEntries(flow.getNodes().map(({ id }) => [id, null])) }),
      grab(instance: string | null, side: "input" | "output", name: string | null) {
        const grabbed = port(instance, side, name);
        useView.setState({ dragged: instance && grabbed ? { instance, port: grabbed, side } : null });
      },
      fits({ source, sourceHandle, target, targetHandle }: Connection | WireEdge) {
        const [output, input] = [port(source, "output", sourceHandle), port(target, "input", targetHandle)];
        return source !== target && !!output && !!input && accepts(input, output);
      },
      async connect({ source: from, sourceHandle: output, target: to, targetHandle: input }: Connection) {
        const isMade =
          output && input && (await edit({ op: "connect", from, output, to, input, positions: positions() }));
        if (isMade && forAll(to)) announce(`Connected \`${from}\`${forAll(to)}.`);
      },
      removeSelected() {
        const instances = flow
          .getNodes()
          .flatMap(({ id, selected, deletable }) => (selected && deletable ? [id] : []));
        const wires = flow.getEdges().flatMap(({ data, selected }) => (selected && data ? [data.wire] : []));
        void remove(instances, wires);
      },
    };
  }, [flow]);
}
