import { getViewportForBounds, type ReactFlowInstance, useReactFlow, type Viewport } from "@xyflow/react";
import { useCallback, useEffect, useRef, useState } from "react";
import { parentOf } from "../state/names";
import { useView } from "../state/view";
import { type CardNode, CROWD, WIDTH } from "./cards";

const MARGIN = 48;
export const LEAST_ZOOM = 0.02;
/** A selected card's ports can be read from this zoom on. */
const READABLE = 0.55;

interface Size {
  width: number;
  height: number;
}

/** A smooth move waits a moment, so that the second click of a double click still finds its card. */
function glide(
  flow: ReactFlowInstance<CardNode>,
  viewport: Viewport,
  smooth: boolean,
): (() => void) | undefined {
  if (!smooth) return void flow.setViewport(viewport);
  const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : 250;
  const timer = setTimeout(() => flow.setViewport(viewport, { duration, interpolate: "linear" }), 250);
  return () => clearTimeout(timer);
}

/** The least move that brings all of a card into view. */
function showing({ position, height }: CardNode, { x, y, zoom }: Viewport, size: Size): Viewport {
  const nudge = (start: number, length: number, room: number) =>
    Math.max(Math.min(0, room - MARGIN / 2 - start - length), MARGIN / 2 - start);
  return {
    x: x + nudge(x + position.x * zoom, WIDTH * zoom, size.width),
    y: y + nudge(y + position.y * zoom, (height ?? 0) * zoom, size.height),
    zoom,
  };
}

const centred = ({ position, height }: CardNode, zoom: number, size: Size): Viewport => ({
  x: size.width / 2 - (position.x + WIDTH / 2) * zoom,
  y: size.height / 2 - (position.y + (height ?? 0) / 2) * zoom,
  zoom,
});

/** Keeps the whole graph in view until the user takes over or selects a card, and then that card. */
export function useCamera(nodes: CardNode[]) {
  const flow = useReactFlow<CardNode>();
  const frame = useRef<HTMLDivElement>(null);
  const [size, setSize] = useState<Size>({ width: 0, height: 0 });
  const [steered, setSteered] = useState(false);
  const selected = useView((view) => view.selected);
  const selection = useView((view) => view.selection);
  const visit = useView((view) => view.visit);
  /** The selection during which the user asked for the whole graph. */
  const [fitted, setFitted] = useState<{ selection: number }>();
  const scope = parentOf(nodes[0]?.id ?? "");
  const framed = useRef<string | null>(undefined);
  const visited = useRef(visit);
  const fit = useCallback(() => {
    setSteered(false);
    setFitted({ selection: useView.getState().selection });
  }, []);

  useEffect(() => {
    const observer = new ResizeObserver(([entry]) => entry && setSize(entry.contentRect));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  useEffect(() => useView.subscribe((view, before) => view.scope !== before.scope && setSteered(false)), []);

  if (!steered && nodes.some((node) => node.dragging)) setSteered(true);

  const subject = useRef<CardNode>(undefined);
  subject.current =
    fitted?.selection === selection && visit === visited.current
      ? undefined
      : nodes.find(({ id }) => id === selected);
  const hasSubject = subject.current !== undefined;
  const isCrowded = nodes.length > CROWD;
  const bound = (pick: (...values: number[]) => number, of: (node: CardNode) => number) =>
    steered ? 0 : pick(...nodes.map(of));
  const left = bound(Math.min, ({ position }) => position.x);
  const top = bound(Math.min, ({ position }) => position.y);
  const right = bound(Math.max, ({ position }) => position.x + WIDTH);
  const bottom = bound(Math.max, ({ position, height }) => position.y + (height ?? 0));

  const steering = useRef(steered);
  steering.current = steered;
  // biome-ignore lint/correctness/useExhaustiveDependencies: the camera also moves for a new subject, and when asked to fit
  useEffect(() => {
    const [node, now] = [subject.current, flow.getViewport()];
    if (!size.width || !Number.isFinite(left)) return;
    const isSameScope = framed.current === scope;
    framed.current = scope;
    if (node && visit !== visited.current) {
      visited.current = visit;
      setSteered(true);
      setFitted(undefined);
      return glide(
        flow,
        centred(node, Math.max(now.zoom, 0.9), frame.current?.getBoundingClientRect() ?? size),
        false,
      );
    }
    if (steering.current) return undefined;
    const bounds = { x: left, y: top, width: right - left, height: bottom - top };
    const whole = getViewportForBounds(bounds, size.width, size.height, LEAST_ZOOM, 1, `${MARGIN}px`);
    if (!node || whole.zoom >= READABLE) return glide(flow, whole, isSameScope);
    // In a crowd, the neighbours matter more than the ports.
    const isFine = isSameScope && (isCrowded || now.zoom >= READABLE);
    return glide(flow, isFine ? showing(node, now, size) : centred(node, READABLE, size), isSameScope);
  }, [flow, scope, size, left, top, right, bottom, isCrowded, hasSubject, selection, visit, fitted]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: it is for each new subject
  useEffect(() => {
    if (!steering.current || !subject.current) return;
    const now = flow.getViewport();
    const wanted = showing(subject.current, now, size);
    return wanted.x !== now.x || wanted.y !== now.y ? glide(flow, wanted, true) : undefined;
  }, [flow, size, hasSubject, selection, visit]);

  /** Only a move that the user makes comes with an event. */
  const onMoveStart = useCallback((event: unknown) => event && setSteered(true), []);
  const zoom = (factor: number) => {
    setSteered(true);
    void flow.zoomTo(flow.getZoom() * factor, { duration: 150 });
  };
  return { frame, fit, zoom, onMoveStart };
}
