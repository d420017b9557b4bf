// Requests and sockets, each with this run's token.

/** The token arrives in the fragment, which no server sees, and is moved out of the address bar. */
function takeToken(): string {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    sessionStorage.setItem("token", given);
    history.replaceState(null, "", location.pathname);
  }
  return sessionStorage.getItem("token") ?? "";
}

const token = takeToken();

// A new run on the same port changes only the fragment, which by itself loads nothing.
addEventListener("hashchange", () => location.reload());

/** The server has answered, and the answer is no. */
export class Refusal extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** There is no answer for now, and the same request may work later. */
export class Silence extends Error {}

export async function post<Reply>(path: string, body: unknown = {}): Promise<Reply> {
  const response = await fetch(`/api/${path}`, {
    method: "POST",
    headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => {
    throw new Silence("the designer's server does not answer");
  });
  if (response.ok) return response.json();
  const isJson = response.headers.get("content-type") === "application/json";
  throw new Refusal(response.status, isJson ? (await response.json()).error : await response.text());
}

export function socket(path: string, query: Record<string, string> = {}): WebSocket {
  const opened = new WebSocket(
    `ws://${location.host}/api/${path}?${new URLSearchParams({ ...query, token })}`,
  );
  opened.binaryType = "arraybuffer";
  return opened;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
