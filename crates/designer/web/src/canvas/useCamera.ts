import { getViewportForBounds, type ReactFlowInstance, useReactFlow, type Viewport } from "@xyflow/react";
import { useCallback, useEffect, useRef, useState } from "react";
import { useView } from "../state/view";
import { type CardNode, WIDTH } from "./cards";

const MARGIN = 48;

/** A smooth move waits a moment, so that the second click of a double click still finds its card. */
function glide(flow: ReactFlowInstance<CardNode>, viewport: Viewport, smooth: boolean) {
  if (smooth && !matchMedia("(prefers-reduced-motion)").matches) {
    return setTimeout(() => flow.setViewport(viewport, { duration: 250, interpolate: "linear" }), 250);
  }
  void flow.setViewport(viewport);
}

/** Keeps the whole graph in view until the user takes over, and the selected card after that. */
export function useCamera(nodes: CardNode[]) {
  const flow = useReactFlow<CardNode>();
  const frame = useRef<HTMLDivElement>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  const [steered, setSteered] = useState(false);
  const selected = useView((view) => view.selected);
  const scope = nodes[0]?.id.split("/").slice(0, -1).join("/");
  const framed = useRef<string>(undefined);
  const fit = useCallback(() => setSteered(false), []);

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  useEffect(() => useView.subscribe((view, before) => view.scope !== before.scope && fit()), [fit]);

  const dragging = nodes.some((node) => node.dragging);
  if (dragging && !steered) setSteered(true);

  const left = Math.min(...nodes.map(({ position }) => position.x));
  const top = Math.min(...nodes.map(({ position }) => position.y));
  const right = Math.max(...nodes.map(({ position }) => position.x + WIDTH));
  const bottom = Math.max(...nodes.map(({ position, height }) => position.y + (height ?? 0)));
  useEffect(() => {
    if (steered || !size.width || !Number.isFinite(left)) return;
    const bounds = { x: left, y: top, width: right - left, height: bottom - top };
    const viewport = getViewportForBounds(bounds, size.width, size.height, 0.05, 1, `${MARGIN}px`);
    const timer = glide(flow, viewport, framed.current === scope);
    framed.current = scope;
    return () => clearTimeout(timer);
  }, [flow, steered, scope, size, left, top, right, bottom]);

  const present = nodes.some(({ id }) => id === selected);
  const steering = useRef(steered);
  steering.current = steered;
  useEffect(() => {
    const node = present && steering.current ? flow.getNode(selected ?? "") : undefined;
    if (!node) return;
    const { x, y, zoom } = flow.getViewport();
    const nudge = (start: number, length: number, room: number) =>
      Math.max(Math.min(0, room - MARGIN / 2 - start - length), MARGIN / 2 - start);
    const dx = nudge(x + node.position.x * zoom, WIDTH * zoom, size.width);
    const dy = nudge(y + node.position.y * zoom, (node.height ?? 0) * zoom, size.height);
    const timer = dx || dy ? glide(flow, { x: x + dx, y: y + dy, zoom }, true) : undefined;
    return () => clearTimeout(timer);
  }, [flow, selected, present, size]);

  /** Only a move that the user makes comes with an event. */
  const onMoveStart = useCallback((event: unknown) => event && setSteered(true), []);
  const zoom = (factor: number) => {
    setSteered(true);
    void flow.zoomTo(flow.getZoom() * factor, { duration: 150 });
  };
  return { frame, fit, zoom, onMoveStart };
}
