// What the user has typed and the files do not have yet. It outlives the field that it was typed in.

import { create } from "zustand";
import { messageOf, post, Refusal, Silence } from "../api/client";
import type { Json, Place, Project } from "../api/types";
import { inTurn, send, writtenAt } from "./edits";
import { followed } from "./items";
import { isSameText, merged } from "./merge";
import { afterRename, current } from "./renames";
import { isUnreadable, receive, useServer } from "./server";

type Kind = "field" | "source";

export interface Draft {
  kind: Kind;
  place: Place;
  text: string;
  /** What the file had when it was begun: YAML text, or a field's value as JSON. */
  was: string;
  /** For a field, what `text` stands for. With nothing, the field is removed. */
  value?: Json;
  /** Why it was not saved. */
  problem?: string;
  /** Whether that was the answer, as opposed to there being none. A field then shows the file's value. */
  isRefused?: boolean;
}

interface Drafts {
  drafts: Record<string, Draft>;
  /** The YAML text that the files last had at each place. */
  sources: Record<string, string>;
}

export const useDrafts = create<Drafts>(() => ({ drafts: {}, sources: {} }));

export const keyOf = (kind: Kind, { instance, file, path }: Place): string =>
  JSON.stringify([kind, instance, file, path]);

const draftAt = (kind: Kind, place: Place): Draft | undefined =>
  useDrafts.getState().drafts[keyOf(kind, place)];

export function keep(draft: Draft): void {
  useDrafts.setState(({ drafts }) => ({ drafts: { ...drafts, [keyOf(draft.kind, draft.place)]: draft } }));
}

export function discard({ kind, place }: Pick<Draft, "kind" | "place">): void {
  useDrafts.setState(({ drafts: { [keyOf(kind, place)]: _, ...drafts } }) => ({ drafts }));
}

afterRename(() => {
  for (const draft of Object.values(useDrafts.getState().drafts)) {
    const place = current(draft.place);
    if (place === draft.place) continue;
    discard(draft);
    keep({ ...draft, place });
  }
});

useServer.subscribe(({ project }, before) => {
  if (project === before.project) return;
  const moves = Object.values(useDrafts.getState().drafts).flatMap((draft) => {
    const [old, now] = [before.project, project].map((one) => writtenAt(one, { ...draft.place, path: [] }));
    const path = now ? followed(draft.place.path, old, now) : draft.place.path;
    return path.every((step, depth) => step === draft.place.path[depth]) ? [] : [{ draft, path }];
  });
  for (const { draft } of moves) discard(draft);
  for (const { draft, path } of moves) keep({ ...draft, place: { ...draft.place, path } });
});

const stampAt = (place: Place): string =>
  JSON.stringify(writtenAt(useServer.getState().project, place) ?? null);

export function typeInField(place: Place, text: string, value: Json | undefined): void {
  const open = draftAt("field", place);
  keep({ kind: "field", place, text, value, was: open && !open.isRefused ? open.was : stampAt(place) });
}

/** The key of the YAML draft that is being written. The file is about to have other text than it `was`. */
let saving: string | undefined;

export function typeInSource(place: Place, text: string, source: string): void {
  const was = draftAt("source", place)?.was ?? source;
  if (text === was && saving !== keyOf("source", place)) discard({ kind: "source", place });
  else keep({ kind: "source", place, text, was });
}

async function saveField({ place, was, value, text }: Draft): Promise<void> {
  if (isUnreadable(useServer.getState().project)) throw new Silence("the project's file cannot be read");
  if (stampAt(place) !== JSON.stringify(value ?? null)) {
    if (stampAt(place) !== was) throw new Error("the file has got another value meanwhile");
    await send(value === undefined ? { op: "unset", place } : { op: "set", place, value });
  }
  const latest = draftAt("field", place);
  if (latest?.text === text) discard(latest);
  else if (latest) keep({ ...latest, was: stampAt(place) });
}

/** Reads the text at a place, and moves its draft onto that unless they conflict. `saved` is what was just written. */
async function readSource(place: Place, saved?: string): Promise<string> {
  const source = await post<string>("source", place);
  useDrafts.setState(({ sources }) => ({ sources: { ...sources, [keyOf("source", place)]: source } }));
  const draft = draftAt("source", place);
  if (!draft) return source;
  const base = saved ?? draft.was;
  const text = merged(base, draft.text, source) ?? (saved === undefined ? undefined : draft.text);
  if (text !== undefined && isSameText(text, source)) discard(draft);
  else if (text !== undefined) keep({ ...draft, was: source, text });
  return source;
}

export const loadSource = (place: Place): Promise<string> => inTurn(() => readSource(current(place)));

async function saveSource({ place }: Draft): Promise<void> {
  const source = await readSource(place);
  const draft = draftAt("source", place);
  if (draft?.was !== source) return;
  saving = keyOf("source", place);
  try {
    await send({ op: "source", place, was: source, text: draft.text });
    await readSource(place, draft.text);
  } finally {
    saving = undefined;
  }
}

/** Writes a draft to its file. If that is refused, the draft stays, with the reason. */
export function save(kind: Kind, asked: Place): Promise<void> {
  return inTurn(async () => {
    const place = current(asked);
    const draft = draftAt(kind, place);
    if (!draft || (kind === "field" && draft.isRefused)) return;
    const write = () => (kind === "field" ? saveField(draft) : saveSource(draft));
    try {
      await write().catch(async (error: unknown) => {
        // Something else in the project has changed, and a draft checks its own place.
        if (!(error instanceof Refusal && error.status === 409)) throw error;
        receive(await post<Project>("project"));
        await write();
      });
    } catch (error) {
      const latest = draftAt(kind, place);
      if (latest?.text === draft.text)
        keep({ ...latest, problem: messageOf(error), isRefused: !(error instanceof Silence) });
    }
  });
}
