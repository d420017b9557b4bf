// biome-ignore-all lint/suspicious/noArrayIndexKey: lines and tokens have no identity but their order

import { memo } from "react";

/** Good enough to read by; the server decides what the text means. */
const TOKENS = /((?<=^|\s)#.*)|(\$\{\{.*?\}\}|\(secret-\d+\))|((?<=^|[\s{,])[\w./-]+(?=:(?:\s|$)))/;
const CLASSES = [undefined, "comment", "reference", "key"];

const Line = memo(function Line({ text }: { text: string }) {
  return (
    <div>
      {text.split(TOKENS).map(
        (token, index) =>
          token && (
            <span key={index} className={CLASSES[index % CLASSES.length]}>
              {token}
            </span>
          ),
      )}
    </div>
  );
});

export function Highlighted({ text }: { text: string }) {
  return (
    <div className="highlighted">
      {text.split("\n").map((line, index) => (
        <Line key={index} text={line} />
      ))}
    </div>
  );
}
