import { Search } from "lucide-react";
import { useState } from "react";
import type { Project } from "../api/types";
import { HealthBadge } from "../canvas/Badges";
import { withGone } from "../canvas/cards";
import { search } from "../state/search";
import { useMentioned } from "../state/useMentioned";
import { goTo, useView } from "../state/view";
import { showModal } from "../ui/Dialog";
import { ComponentIcon } from "../ui/Icon";
import { Options, stepped } from "../ui/Options";
import { focusPanel } from "../ui/Panel";

const MOST = 50;

const close = (): void => useView.setState({ finding: false });

/** Finds an instance by its name or its type, and goes to it. */
export function Finder({ project }: { project: Project }) {
  const [query, setQuery] = useState("");
  const [active, setActive] = useState(0);
  const components = new Map(project.components.map((component) => [component.id, component]));
  const all = search(withGone(project, useMentioned()), query, ({ name, type }) => [
    name,
    type,
    components.get(type)?.title ?? "",
  ]);
  const found = all.slice(0, MOST);
  const choose = (index: number) => {
    const instance = found[index];
    if (!instance) return;
    close();
    goTo(instance.name);
    focusPanel();
  };
  const options = found.map(({ name, type }) => ({
    key: name,
    content: (
      <>
        <ComponentIcon component={components.get(type)} />
        <b>{name}</b>
        <span className="hint">{components.get(type)?.title ?? type}</span>
        <HealthBadge instance={name} />
      </>
    ),
  }));
  return (
    <dialog ref={showModal} className="finder" aria-label="Find an instance" closedby="any" onClose={close}>
      <label className="search">
        <Search />
        <input
          role="combobox"
          placeholder="Find an instance"
          aria-expanded
          aria-controls="found"
          aria-activedescendant={`found-${active}`}
          value={query}
          spellCheck={false}
          onChange={(event) => {
            setQuery(event.target.value);
            setActive(0);
          }}
          onKeyDown={(event) => {
            setActive(stepped(event, active, found.length) ?? active);
            if (event.key !== "Enter") return;
            event.preventDefault();
            choose(active);
          }}
        />
      </label>
      <Options id="found" options={options} active={active} onChoose={choose} />
      {all.length === 0 && <p className="hint">No instance matches.</p>}
      {all.length > MOST && <p className="hint">{all.length - MOST} more. Type on to narrow them down.</p>}
    </dialog>
  );
}
