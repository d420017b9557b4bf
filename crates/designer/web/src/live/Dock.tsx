import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { RotateCw, ScrollText, SquareTerminal, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { socket } from "../api/client";
import { useServer } from "../state/server";
import { type Stream, useView } from "../state/view";
import { IconButton } from "../ui/IconButton";
import { openOnKeys } from "../ui/Menu";

/** Binary messages are the stream, in both directions. Text is a remark from the server, or a size for it. */
function attach(screen: HTMLElement, { kind, instance, pod, container }: Stream): () => void {
  const interactive = kind === "terminal";
  const terminal = new Terminal({
    fontFamily: getComputedStyle(screen).fontFamily,
    fontSize: 12,
    lineHeight: 1.25,
    scrollback: 10_000,
    convertEol: !interactive,
    disableStdin: !interactive,
    cursorInactiveStyle: "none",
    theme: { background: "#0b0d12", foreground: "#d5d9e4" },
  });
  const fit = new FitAddon();
  terminal.loadAddon(fit);
  terminal.open(screen);
  const stream = socket(kind, { instance, ...(pod && { pod }), ...(container && { container }) });
  const send = (message: string | Uint8Array<ArrayBuffer>) => {
    if (interactive && stream.readyState === WebSocket.OPEN) stream.send(message);
  };
  const remark = (text: string) => terminal.writeln(`\x1b[2m${text.replaceAll("\n", "\r\n")}\x1b[0m`);
  const resize = () => {
    fit.fit();
    send(JSON.stringify({ columns: terminal.cols, rows: terminal.rows }));
  };
  stream.onopen = resize;
  stream.onmessage = ({ data }) =>
    typeof data === "string" ? remark(data) : terminal.write(new Uint8Array(data));
  stream.onclose = () => remark("Closed.");
  terminal.onData((text) => send(new TextEncoder().encode(text)));
  // A shell takes Tab, so one key has to lead out of it.
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => key !== "Tab" || (interactive && !shiftKey));
  if (interactive) terminal.focus();
  const observer = new ResizeObserver(resize);
  observer.observe(screen);
  return () => {
    observer.disconnect();
    stream.onclose = null;
    stream.close();
    terminal.dispose();
  };
}

/** Each new `stream` is opened anew, also one that equals the last. */
export function Dock({ stream }: { stream: Stream }) {
  const { kind, instance, pod, container } = stream;
  const screen = useRef<HTMLDivElement>(null);
  useEffect(() => (screen.current ? attach(screen.current, stream) : undefined), [stream]);
  const status = useServer((server) => server.status?.instances.find(({ name }) => name === instance));
  const pods =
    status?.objects.flatMap((object) => object.pods).filter(({ name }) => !pod || name === pod) ?? [];
  const containers = [
    ...new Set([...pods.flatMap((one) => one.containers), ...(container ? [container] : [])]),
  ];
  const open = (chosen?: string) => useView.setState({ dock: { ...stream, container: chosen } });
  const title = `${kind === "logs" ? "Logs" : "Terminal"} of ${pod ?? instance}`;
  return (
    <section className="dock nokey" aria-label={title}>
      <header>
        {kind === "logs" ? <ScrollText /> : <SquareTerminal />}
        <h2>{title}</h2>
        {containers.length > 1 && (
          <select
            aria-label="Container"
            value={container ?? ""}
            onKeyDown={openOnKeys}
            onChange={(event) => open(event.target.value || undefined)}
          >
            <option value="">{kind === "logs" ? "all containers" : "the default container"}</option>
            {containers.map((name) => (
              <option key={name}>{name}</option>
            ))}
          </select>
        )}
        <IconButton
          icon={RotateCw}
          label={kind === "logs" ? "Read again" : "New shell"}
          onClick={() => open(container)}
        />
        <IconButton icon={X} label={`Close the ${kind}`} onClick={() => useView.setState({ dock: null })} />
      </header>
      <div className="screen">
        <div ref={screen} />
      </div>
    </section>
  );
}
