interface Props<Tab extends string> {
  tabs: readonly Tab[];
  current: Tab;
  onChoose: (tab: Tab) => void;
}

export function Tabs<Tab extends string>({ tabs, current, onChoose }: Props<Tab>) {
  return (
    <div className="tabs" role="tablist">
      {tabs.map((tab) => (
        <button
          key={tab}
          type="button"
          role="tab"
          aria-selected={tab === current}
          onClick={() => onChoose(tab)}
        >
          {tab}
        </button>
      ))}
    </div>
  );
}
