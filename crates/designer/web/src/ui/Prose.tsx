/** Text in which backticks mark code. Nothing else is markup. */
export function Prose({ text }: { text: string }) {
  return text.split("`").map((part, index) =>
    // biome-ignore lint/suspicious/noArrayIndexKey: the parts have no identity but their order
    index % 2 ? <code key={index}>{part}</code> : part,
  );
}
