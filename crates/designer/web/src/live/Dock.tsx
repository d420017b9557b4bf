import "@xterm/xterm/css/xterm.css";
import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { ScrollText, SquareTerminal, X } from "lucide-react";
import { useEffect, useRef } from "react";
import { socket } from "../api/client";
import { useView } from "../state/view";
import { IconButton } from "../ui/IconButton";

interface Props {
  kind: "logs" | "terminal";
  instance: string;
  pod?: string;
}

/** Binary messages are the stream, in both directions. Text is a remark from the server, or a size for it. */
function attach(screen: HTMLElement, { kind, instance, pod }: Props) {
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
  const stream = socket(kind, pod ? { instance, pod } : { instance });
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

export function Dock({ kind, instance, pod }: Props) {
  const screen = useRef<HTMLDivElement>(null);
  useEffect(
    () => (screen.current ? attach(screen.current, { kind, instance, pod }) : undefined),
    [kind, instance, pod],
  );
  const title = `${kind === "logs" ? "Logs" : "Terminal"} of ${pod ?? instance}`;
  return (
    <section className="dock nokey" aria-label={title}>
      <header>
        {kind === "logs" ? <ScrollText /> : <SquareTerminal />}
        <h2>{title}</h2>
        <IconButton icon={X} label={`Close the ${kind}`} onClick={() => useView.setState({ dock: null })} />
      </header>
      <div className="screen">
        <div ref={screen} />
      </div>
    </section>
  );
}
