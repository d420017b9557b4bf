import { Box, icons } from "lucide-react";
import type { CSSProperties } from "react";
import type { Component } from "../api/types";

const byName = new Map(Object.entries(icons).map(([name, icon]) => [name.toLowerCase(), icon]));

/** A component takes the colour of the first entity that it gives. */
export function colorOf(component: Component | undefined): string {
  return component?.outputs.find((port) => port.entity)?.entity?.color ?? "#8790a5";
}

export const tinted = (color: string) => ({ "--tint": color }) as CSSProperties;

export function ComponentIcon({ component }: { component: Component | undefined }) {
  const Glyph = byName.get(component?.icon.replaceAll("-", "") ?? "") ?? Box;
  return (
    <span className="component-icon" style={tinted(colorOf(component))}>
      <Glyph />
    </span>
  );
}
