// Carries a draft over to a text that has changed under it.

import { presentableDiff } from "@codemirror/merge";
import { ChangeSet, Text } from "@codemirror/state";

export interface TextChange {
  from: number;
  to: number;
  insert: string;
}

/** What makes `after` of `before`. */
export function changesBetween(before: string, after: string): TextChange[] {
  return presentableDiff(before, after).map(({ fromA, toA, fromB, toB }) => ({
    from: fromA,
    to: toA,
    insert: after.slice(fromB, toB),
  }));
}

/** A save drops the empty lines at the end, on which the user may be about to type. */
export const isSameText = (one: string, other: string): boolean => one.trimEnd() === other.trimEnd();

/** The range of a change, widened to the whole scalars that it touches. */
function reach(base: string, { from, to }: TextChange): [number, number] {
  const isWord = (at: number) => /[^\s,[\]{}]/.test(base[at] ?? " ");
  let [start, end] = [from, to];
  while (isWord(start - 1)) start--;
  while (isWord(end)) end++;
  return [start, end];
}

/** `base` with the changes of both; nothing if they touch the same words. */
export function merged(base: string, mine: string, theirs: string): string | undefined {
  if (isSameText(base, theirs)) return mine;
  if (isSameText(base, mine) || isSameText(mine, theirs)) return theirs;
  const [own, other] = [changesBetween(base, mine), changesBetween(base, theirs)];
  const taken = other.map((change) => reach(base, change));
  const clashes = ([start, end]: [number, number]) => taken.some(([from, to]) => start <= to && from <= end);
  if (own.some((change) => clashes(reach(base, change)))) return undefined;
  return ChangeSet.of([...own, ...other], base.length)
    .apply(Text.of(base.split("\n")))
    .toString();
}
