import type { Diagnostic } from "../api/types";
import { Notice } from "../ui/Notice";
import { Prose } from "../ui/Prose";

export function Problems({ diagnostics, located }: { diagnostics: Diagnostic[]; located?: boolean }) {
  return diagnostics.map(({ message, help, location, path }) => (
    <Notice key={JSON.stringify([message, location, path])} tone="bad" text={message}>
      {located && location && (
        <p className="help">
          {location.file}:{location.line}
        </p>
      )}
      {help && (
        <p className="help">
          <Prose text={help} />
        </p>
      )}
    </Notice>
  ));
}
