import { Box, icons } from "lucide-react";
import type { CSSProperties } from "react";
import type { Component } from "../api/types";

const NEUTRAL = "#8790a5";

const byName = new Map(Object.entries(icons).map(([name, icon]) => [name.toLowerCase(), icon]));

/** A component takes the colour of the first entity that it gives. */
export function colorOf(component: Component | undefined): string {
  return component?.outputs.find((port) => port.entity)?.entity?.color ?? NEUTRAL;
}

/** Dark colours are lifted in the dark theme, and light ones lowered in the light theme. */
export function tinted(color = NEUTRAL) {
  const tint = `light-dark(oklch(from ${color} min(l, 0.68) c h), oklch(from ${color} max(l, 0.68) c h))`;
  return { "--tint": tint } as CSSProperties;
}

export function ComponentIcon({ component }: { component: Component | undefined }) {
  const Glyph = byName.get(component?.icon.replaceAll("-", "") ?? "") ?? Box;
  return (
    <span className="component-icon" style={tinted(colorOf(component))}>
      <Glyph />
    </span>
  );
}
