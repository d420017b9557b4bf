// Which fields of a form are shown before the user asks for more.

/** A group of no more fields than this shows them all. */
const FEW = 7;

/** The fields that most users set, in the order that they think of them. */
const USUAL = [
  "container",
  "chart",
  "values",
  "fqdn",
  "host",
  "storage",
  "image",
  "port",
  "database",
  "user",
  "extensions",
  "size",
  "s3",
  "retention",
  "data",
  "stringData",
  "command",
  "environment",
  "replicas",
  "service",
  "route",
  "external",
  "context",
  "email",
  "zones",
  "dnsNames",
  "className",
  "schedule",
  "backupSchedule",
];

/** Most components have these, and few users set them. */
const RARE = ["name", "namespace", "mode", "metadata", "spec"];

export function usualFields(declared: string[], required: string[]): string[] {
  const usual = USUAL.filter((name) => declared.includes(name));
  const isNamed = required.includes("name") || declared.includes("value");
  const rare = isNamed ? [] : declared.filter((name) => RARE.includes(name));
  const particular = declared.filter((name) => !rare.includes(name));
  const shown =
    declared.length <= FEW
      ? [...(isNamed ? [] : usual), ...particular, ...rare]
      : usual.length >= 2
        ? usual
        : [...usual, ...particular.slice(0, 3)];
  return [...new Set([...required, ...shown])];
}

/** A form is all but empty without these, so they start open. */
export const startsOpen = (name: string | number | undefined): boolean =>
  name === "data" || name === "stringData" || name === "vars";
