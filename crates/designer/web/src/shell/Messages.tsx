// What the page says outside any panel.

import { Unplug, X } from "lucide-react";
import { useServer } from "../state/server";
import { useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";

/** It covers nothing, so that what was typed can still be read and copied. */
export function Disconnected() {
  const link = useServer((server) => server.link);
  if (link !== "lost" && link !== "refused") return null;
  return (
    <div className="disconnected" role="alert">
      <Unplug />
      <b>Not connected.</b>
      {link === "refused" ? (
        <p>
          The designer is running, and so is any apply that it has begun, but this page lacks its token. Open
          the whole address that <code>lodestate ui</code> has printed in its terminal, which ends in{" "}
          <code>#token=…</code>
        </p>
      ) : (
        <p>
          The page keeps trying, and keeps what you have typed. If <code>lodestate ui</code> has ended, run it
          again and open the new address.
        </p>
      )}
    </div>
  );
}

export function Message() {
  const message = useView((view) => view.message);
  if (!message) return null;
  const dismiss = () => useView.setState({ message: null });
  return (
    <div className={`floating message ${message.undo ? "quiet" : "bad"}`}>
      <Notice tone={message.undo ? "quiet" : "bad"} text={message.text} />
      {message.undo && (
        <button type="button" className="button" onClick={message.undo}>
          Undo
        </button>
      )}
      <IconButton icon={X} label="Dismiss" onClick={dismiss} />
    </div>
  );
}
