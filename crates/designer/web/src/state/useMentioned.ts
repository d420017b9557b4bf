import { useShallow } from "zustand/react/shallow";
import { useServer } from "./server";
import { survey } from "./survey";

/** The instances that the plan has changes for, or of which something is kept. */
export function useMentioned(): string[] {
  return useServer(
    useShallow((server) => {
      const sources = [...(survey(server).plan?.changes ?? []), ...(server.status?.kept ?? [])];
      return [...new Set(sources.map(({ instance }) => instance))];
    }),
  );
}
