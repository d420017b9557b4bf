import { useEffect, useState } from "react";
import { messageOf, post } from "./client";

/** The server's reply to a question, asked again whenever `version` changes. */
export function useReply<Reply>(path: string, body: unknown, version: unknown) {
  const question = JSON.stringify(body);
  const [state, setState] = useState<{ question: string; reply?: Reply; error?: string }>();
  // biome-ignore lint/correctness/useExhaustiveDependencies: `version` is there to ask again
  useEffect(() => {
    let wanted = true;
    post<Reply>(path, JSON.parse(question)).then(
      (reply) => wanted && setState({ question, reply }),
      (error) => wanted && setState({ question, error: messageOf(error) }),
    );
    return () => {
      wanted = false;
    };
  }, [path, question, version]);
  const current = state?.question === question ? state : undefined;
  return { reply: current?.reply, error: current?.error };
}
