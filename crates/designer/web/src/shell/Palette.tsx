import { Search } from "lucide-react";
import { useState } from "react";
import type { Component } from "../api/types";
import { DRAGGED_COMPONENT } from "../canvas/Canvas";
import { useEditing } from "../canvas/useEditing";
import { ComponentIcon } from "../ui/Icon";

/** What a project needs first comes first; other categories follow by name. */
const FIRST = ["Clusters", "Workloads"];

/** The components whose names have every word, or failing that, whose descriptions do. */
function matching(components: Component[], query: string): Component[] {
  const words = query.toLowerCase().split(/\s+/);
  const having = (text: (component: Component) => string) =>
    components.filter((component) => words.every((word) => text(component).toLowerCase().includes(word)));
  const named = having(({ title, id, category }) => `${title} ${id} ${category}`);
  return named.length > 0 ? named : having(({ description }) => description);
}

export function Palette({ components, disabled }: { components: Component[]; disabled: boolean }) {
  const [query, setQuery] = useState("");
  const { add } = useEditing();
  const rank = (category: string) => (FIRST.includes(category) ? FIRST.indexOf(category) : FIRST.length);
  const groups = [...Map.groupBy(matching(components, query), ({ category }) => category)].sort(
    ([one], [other]) => rank(one) - rank(other) || one.localeCompare(other),
  );
  return (
    <nav className="palette nokey" aria-label="Components">
      <label className="search">
        <Search />
        <input
          type="search"
          placeholder="Search components"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
        />
        <kbd>/</kbd>
      </label>
      <div className="scroll">
        {disabled && <p className="hint">A composite's children are defined in its own file.</p>}
        {groups.length === 0 && <p className="hint">No component matches.</p>}
        {groups.map(([category, members]) => (
          <section key={category}>
            <h2>{category}</h2>
            {members.map((component) => (
              <button
                key={component.id}
                type="button"
                title={`${component.id}\n${component.description}`}
                disabled={disabled}
                draggable={!disabled}
                onDragStart={(event) => event.dataTransfer.setData(DRAGGED_COMPONENT, component.id)}
                onClick={() => add(component.id)}
              >
                <ComponentIcon component={component} />
                <span>{component.title}</span>
              </button>
            ))}
          </section>
        ))}
      </div>
    </nav>
  );
}
