import type { Change } from "../api/types";
import { ACTIONS, tally } from "../state/summary";

/** How many objects each action touches. */
export function Tally({ changes }: { changes: Change[] }) {
  return tally(changes).map(([action, count]) => (
    <span key={action} className={`badge ${ACTIONS[action].tone}`}>
      {count} to {action}
    </span>
  ));
}
