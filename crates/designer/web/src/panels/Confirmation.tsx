import { useState } from "react";
import type { Plan } from "../api/types";
import { applyPlan } from "../state/server";
import { ACTIONS } from "../state/summary";
import { Tally } from "../ui/Tally";

function show(dialog: HTMLDialogElement | null) {
  if (dialog && !dialog.open) dialog.showModal();
}

export function Confirmation({
  plan,
  sandbox,
  onClose,
}: {
  plan: Plan;
  sandbox: boolean;
  onClose: () => void;
}) {
  const [typed, setTyped] = useState("");
  const losses = plan.changes.filter(({ action }) => ACTIONS[action].tone === "bad");
  return (
    <dialog ref={show} onClose={onClose}>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void applyPlan(plan);
          onClose();
        }}
      >
        <h2>{plan.destroy ? `Destroy ${plan.project}?` : `Apply this plan to ${plan.project}?`}</h2>
        <div className="summary">
          <Tally changes={plan.changes} />
          <span>
            on <b>{plan.clusters.join(", ")}</b>
            {sandbox && ", in the sandbox"}
          </span>
        </div>
        {losses.length > 0 && (
          <ul className="losses">
            {losses.map(({ action, cluster, object }) => (
              <li key={`${cluster} ${object}`}>
                <b>{action}</b> {object}
              </li>
            ))}
          </ul>
        )}
        {plan.destroy && (
          <label>
            <span>
              Type <code>{plan.project}</code> to confirm
            </span>
            <input value={typed} onChange={(event) => setTyped(event.target.value)} />
          </label>
        )}
        <div className="actions">
          <button type="button" className="button" onClick={onClose}>
            Cancel
          </button>
          <button
            type="submit"
            className={plan.destroy ? "button danger" : "button primary"}
            disabled={plan.destroy && typed !== plan.project}
          >
            {plan.destroy ? "Destroy" : "Apply"}
          </button>
        </div>
      </form>
    </dialog>
  );
}
