import { useEffect, useMemo, useState } from "react";
import type { Project } from "../api/types";
import { useServer } from "../state/server";
import { useView } from "../state/view";
import { type CardNode, cardsOf, heightOf, WIDTH } from "./cards";
import { edgesOf, type WireEdge, wiresBetween } from "./edges";
import { arrange } from "./layout";

/** The nodes and edges of the open scope. A card that has not changed keeps its identity, and is not drawn again. */
export function useGraph(project: Project) {
  const scope = useView((view) => view.scope);
  const selected = useView((view) => view.selected);
  const plan = useServer(({ plan }) => (plan?.revision === project.revision ? plan : null));
  const cards = useMemo(() => cardsOf(project, plan, scope), [project, plan, scope]);
  const wires = useMemo(() => wiresBetween(cards, project.wires), [cards, project.wires]);
  const [nodes, setNodes] = useState<CardNode[]>([]);
  const [edges, setEdges] = useState<WireEdge[]>([]);

  useEffect(() => {
    const points = arrange(cards, wires, project.positions);
    setNodes((before) => {
      const old = new Map(before.map((node) => [node.id, node]));
      return cards.map((card): CardNode => {
        const node = old.get(card.name);
        const position = (node?.dragging ? node.position : points.get(card.name)) ?? { x: 0, y: 0 };
        const data = node && JSON.stringify(node.data) === JSON.stringify(card) ? node.data : card;
        if (node?.data === data && node.position.x === position.x && node.position.y === position.y)
          return node;
        return {
          selected: card.name === useView.getState().selected,
          ...node,
          id: card.name,
          type: "card",
          position,
          data,
          width: WIDTH,
          height: heightOf(card),
          deletable: !card.gone && !card.name.includes("/"),
        };
      });
    });
  }, [cards, wires, project.positions]);

  useEffect(() => {
    setNodes((all) =>
      !selected || all.some((node) => node.id === selected && node.selected)
        ? all
        : all.map((node) =>
            node.selected || node.id === selected ? { ...node, selected: node.id === selected } : node,
          ),
    );
  }, [selected]);

  useEffect(() => {
    setEdges((before) => {
      const old = new Map(before.map((edge) => [edge.id, edge]));
      return edgesOf(cards, wires, selected).map((edge) => {
        const kept = old.get(edge.id);
        return kept && kept.className === edge.className ? kept : { ...edge, selected: kept?.selected };
      });
    });
  }, [cards, wires, selected]);

  return { nodes, setNodes, edges, setEdges };
}
