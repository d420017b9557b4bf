import { useEffect, useMemo, useRef, useState, useSyncExternalStore } from "react";
import type { Project } from "../api/types";
import { share } from "../state/share";
import { useMentioned } from "../state/useMentioned";
import { useView } from "../state/view";
import { type CardNode, cardsOf, heightOf, WIDTH } from "./cards";
import { edgesOf, neighboursOf, type WireEdge, wiresBetween } from "./edges";
import { arrange } from "./layout";

function onResize(listener: () => void): () => void {
  addEventListener("resize", listener);
  return () => removeEventListener("resize", listener);
}

/** That of the window beside the palette, in steps. A panel that opens moves no card. */
const windowAspect = (): number =>
  Math.max(0.4, Math.round(((innerWidth - 228) / (innerHeight - 48)) * 5) / 5);

/** The nodes and edges of the open scope. One that has not changed keeps its identity, and is not drawn again. */
export function useGraph(project: Project) {
  const scope = useView((view) => view.scope);
  const selected = useView((view) => view.selected);
  const mentioned = useMentioned();
  const aspect = useSyncExternalStore(onResize, windowAspect);
  const cards = useMemo(() => cardsOf(project, mentioned, scope), [project, mentioned, scope]);
  const wires = useMemo(() => wiresBetween(cards, project.wires), [cards, project.wires]);
  const points = useMemo(
    () => arrange(cards, wires, project.positions, aspect),
    [cards, wires, project.positions, aspect],
  );
  const [nodes, setNodes] = useState<CardNode[]>([]);
  const [edges, setEdges] = useState<WireEdge[]>([]);
  const followed = useRef<string | null>(null);

  useEffect(() => {
    const near = new Set(Object.values(neighboursOf(wires, selected)).flat());
    const isNew = followed.current !== selected;
    followed.current = selected;
    setNodes((before) => {
      const old = new Map(before.map((node) => [node.id, node]));
      // The canvas has a selection of its own, which may have more cards than the panel's, or others.
      const isFollowing = selected !== null && (isNew ? !old.get(selected)?.selected : !old.has(selected));
      const after = cards.map((card): CardNode => {
        const node = old.get(card.name);
        return share(node, {
          ...node,
          id: card.name,
          type: "card" as const,
          selected: isFollowing ? card.name === selected : (node?.selected ?? false),
          className: near.has(card.name) ? "near" : "",
          position: (node?.dragging ? node.position : points.get(card.name)) ?? { x: 0, y: 0 },
          data: card,
          width: WIDTH,
          height: heightOf(card),
          deletable: !card.gone && !card.name.includes("/"),
        });
      });
      return after.length === before.length && after.every((node, index) => node === before[index])
        ? before
        : after;
    });
  }, [cards, wires, points, selected]);

  useEffect(() => {
    setEdges((before) => {
      const old = new Map(before.map((edge) => [edge.id, edge]));
      const after = edgesOf(cards, wires, selected).map((edge) =>
        share(old.get(edge.id), { ...old.get(edge.id), ...edge }),
      );
      return after.length === before.length && after.every((edge, index) => edge === before[index])
        ? before
        : after;
    });
  }, [cards, wires, selected]);

  return { nodes, setNodes, edges, setEdges };
}
