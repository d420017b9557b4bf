import type { Plan } from "../api/types";
import { applyPlan } from "../state/runs";
import { ACTIONS, tally } from "../state/summary";
import { Dialog } from "../ui/Dialog";
import { Notice } from "../ui/Notice";
import { Tally } from "../ui/Tally";

export const verbOf = (plan: Plan): string =>
  plan.destroy ? "Destroy" : plan.rollsBackTo ? "Roll back" : "Apply";

export function Confirmation({
  plan,
  sandbox,
  onClose,
}: {
  plan: Plan;
  sandbox: boolean;
  onClose: () => void;
}) {
  const losses = plan.changes.filter(({ action }) => ACTIONS[action].tone === "bad");
  const losesData = plan.permits.deleteData && losses.length > 0;
  const title = plan.destroy
    ? `Destroy ${plan.project}?`
    : plan.rollsBackTo
      ? `Roll ${plan.project} back to revision ${plan.rollsBackTo}?`
      : `Apply this plan to ${plan.project}?`;
  return (
    <Dialog
      title={title}
      action={verbOf(plan)}
      danger={plan.destroy || losesData}
      word={plan.destroy || losesData ? plan.project : undefined}
      onConfirm={() => applyPlan(plan)}
      onClose={onClose}
    >
      <div className="summary">
        <Tally counts={tally(plan.changes)} />
        <span>
          on <b>{plan.clusters.join(", ")}</b>
          {sandbox && ", in the sandbox"}
        </span>
      </div>
      {losesData && (
        <Notice
          tone="bad"
          text="The data in these objects is deleted with them, and cannot be brought back."
        />
      )}
      {losses.length > 0 && (
        <ul className="losses">
          {losses.map(({ action, cluster, object }) => (
            <li key={`${cluster} ${object}`}>
              <b>{action}</b> {object}
            </li>
          ))}
        </ul>
      )}
    </Dialog>
  );
}
