import { Search } from "lucide-react";
import { memo, useMemo, useState } from "react";
import type { Component, Project } from "../api/types";
import { Badges, HealthBadge } from "../canvas/Badges";
import { problemsOf, withGone } from "../canvas/cards";
import { useServer } from "../state/server";
import { counted } from "../state/summary";
import { survey } from "../state/survey";
import { useMentioned } from "../state/useMentioned";
import { inspect, useView } from "../state/view";
import { ComponentIcon } from "../ui/Icon";
import { focusPanel } from "../ui/Panel";
import { FILTERS, type Filter, filtered, rowsOf } from "./rows";

export function InstanceList({ project }: { project: Project }) {
  const [query, setQuery] = useState("");
  const [filter, setFilter] = useState<Filter>("All");
  const known = useServer(survey);
  const status = useServer((server) => server.status);
  const mentioned = useMentioned();
  const selected = useView((view) => view.selected);
  const rows = useMemo(
    () => rowsOf(withGone(project, mentioned), project.components, problemsOf(project), known, status),
    [project, mentioned, known, status],
  );
  const shown = filtered(rows, query, filter);
  return (
    <section className="list" aria-label="Instances">
      <header>
        <label className="search">
          <Search />
          <input
            type="search"
            placeholder="Filter by name, type or health"
            value={query}
            onChange={(event) => setQuery(event.target.value)}
          />
        </label>
        <select
          aria-label="Show"
          value={filter}
          onChange={(event) => setFilter(event.target.value as Filter)}
        >
          {Object.keys(FILTERS).map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
        <span className="hint">
          {shown.length < rows.length && `${shown.length} of `}
          {counted(rows.length, "instance")}
        </span>
      </header>
      <div className="scroll">
        <table>
          <thead>
            <tr>
              <th>Instance</th>
              <th>Type</th>
              <th>Health</th>
              <th>Changes</th>
            </tr>
          </thead>
          <tbody>
            {shown.map(({ name, component, title, detail }) => (
              <Line
                key={name}
                name={name}
                component={component}
                title={title}
                detail={detail}
                isSelected={name === selected}
              />
            ))}
          </tbody>
        </table>
        {filter === "Changed" && !known.plan && (
          <p className="hint">Changes are known once there is a plan.</p>
        )}
      </div>
    </section>
  );
}

interface LineProps {
  name: string;
  component: Component | undefined;
  title: string;
  detail: string;
  isSelected: boolean;
}

const Line = memo(function Line({ name, component, title, detail, isSelected }: LineProps) {
  return (
    <tr>
      <td>
        <button
          type="button"
          aria-current={isSelected}
          onClick={(event) => {
            inspect(name);
            if (event.detail === 0) focusPanel();
          }}
        >
          <ComponentIcon component={component} /> {name}
        </button>
      </td>
      <td>{title}</td>
      <td>
        <HealthBadge instance={name} />
        <span className="detail" title={detail}>
          {detail}
        </span>
      </td>
      <td>
        <Badges instance={name} />
      </td>
    </tr>
  );
});
