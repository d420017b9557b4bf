import { Search } from "lucide-react";
import { useState } from "react";
import type { Component } from "../api/types";
import { DRAGGED_COMPONENT } from "../canvas/Canvas";
import { useEditing } from "../canvas/useEditing";
import { search } from "../state/search";
import { ComponentIcon } from "../ui/Icon";
import { focusPanel } from "../ui/Panel";

/** What a project needs first comes first; other categories follow by name. */
const FIRST = ["Clusters", "Workloads"];

/** The components whose names have every word, or failing that, whose descriptions do. */
function matching(components: Component[], query: string): Component[] {
  const named = search(components, query, ({ title, id, category }) => [title, id, category]);
  return named.length > 0
    ? named
    : search(components, query, ({ title, description }) => [title, description]);
}

export function Palette({ components, disabled }: { components: Component[]; disabled: boolean }) {
  const [query, setQuery] = useState("");
  const { add } = useEditing();
  const rank = (category: string) => (FIRST.includes(category) ? FIRST.indexOf(category) : FIRST.length);
  const found = matching(components, query);
  const groups = [...Map.groupBy(found, ({ category }) => category)];
  // While searching, the best match stays on top, since Enter adds that one.
  if (!query.trim()) groups.sort(([one], [other]) => rank(one) - rank(other) || one.localeCompare(other));
  return (
    <nav className="palette nokey" aria-label="Components">
      <label className="search">
        <Search />
        <input
          type="search"
          placeholder="Search components"
          value={query}
          onChange={(event) => setQuery(event.target.value)}
          onKeyDown={({ key }) => {
            if (key !== "Enter" || !query.trim() || !found[0] || disabled) return;
            setQuery("");
            void add(found[0].id).then(focusPanel);
          }}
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
                onClick={({ detail }) => add(component.id).then(() => detail === 0 && focusPanel())}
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
