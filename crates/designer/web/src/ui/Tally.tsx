import type { Action } from "../api/types";
import { ACTIONS } from "../state/summary";

/** How many objects each action touches, or has touched. */
export function Tally({ counts, done }: { counts: [Action, number][]; done?: boolean }) {
  return counts.map(([action, count]) => (
    <span key={action} className={`badge ${ACTIONS[action].tone}`}>
      {count} {done ? ACTIONS[action].done : `to ${action}`}
    </span>
  ));
}
