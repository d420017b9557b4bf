import type { Diagnostic } from "../api/types";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";

export function Problems({ diagnostics }: { diagnostics: Diagnostic[] }) {
  return diagnostics.map(({ message, help, location, path }) => (
    <Notice key={JSON.stringify([message, location, path])} tone="bad" text={message}>
      {help && (
        <p className="help">
          <Prose text={help} />
        </p>
      )}
    </Notice>
  ));
}
