import { autocompletion, type CompletionContext, type CompletionResult } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { HighlightStyle, syntaxHighlighting } from "@codemirror/language";
import { lintKeymap, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Annotation, type Extension, Transaction } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers, MatchDecorator, ViewPlugin } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import { type RefObject, useEffect, useLayoutEffect, useRef } from "react";
import { changesBetween, isSameText } from "../state/merge";
import type { Mark } from "./marks";
import type { Suggestions } from "./references";

interface Props {
  text: string;
  label: string;
  numbered?: boolean;
  onChange: (text: string) => void;
  onSave: () => void;
  complete: (text: string, caret: number) => Promise<Suggestions | undefined>;
  /** Its errors are marked again whenever this is another function. */
  marksIn: (text: string) => Mark[];
}

/** Errors are marked once typing has paused this long. */
const PAUSE = 300;

/** On a change that comes from the file, and not from the user, who must not undo it unawares. */
const followed = Annotation.define<boolean>();

const colors = HighlightStyle.define([
  { tag: tags.comment, class: "comment" },
  { tag: tags.propertyName, class: "key" },
  { tag: tags.labelName, class: "reference" },
]);

const decorator = new MatchDecorator({
  regexp: /\$\{\{.*?\}\}|\(secret-\d+\)/g,
  decoration: Decoration.mark({ class: "reference" }),
});

const references = ViewPlugin.define(
  (view) => ({
    marks: decorator.createDeco(view),
    update(update) {
      this.marks = decorator.updateDeco(update, this.marks);
    },
  }),
  { decorations: ({ marks }) => marks },
);

function extensions(props: RefObject<Props>): Extension[] {
  const save = () => {
    props.current.onSave();
    return true;
  };
  const complete = async ({ state, pos, explicit }: CompletionContext): Promise<CompletionResult | null> => {
    const found = await props.current.complete(state.doc.toString(), pos);
    if (!found || !(found.isWanted || explicit)) return null;
    const isReference = state.sliceDoc(found.from, found.from + 1) === "$";
    const typed = state.sliceDoc(found.from, found.to);
    // Enter after a whole value is meant to begin a line.
    if (!explicit && found.options.some(({ apply }) => apply === typed)) return null;
    return { from: found.from, to: found.to, options: found.options, filter: !isReference };
  };
  return [
    keymap.of([
      { key: "Mod-s", run: save },
      { key: "Mod-Enter", run: save },
      indentWithTab,
      ...defaultKeymap,
      ...historyKeymap,
      ...searchKeymap,
      ...lintKeymap,
    ]),
    history(),
    yaml(),
    syntaxHighlighting(colors),
    references,
    autocompletion({ override: [complete], icons: false }),
    props.current.numbered ? lineNumbers() : [],
    EditorView.updateListener.of(({ docChanged, state, transactions }) => {
      if (docChanged && !transactions.some((one) => one.annotation(followed)))
        props.current.onChange(state.doc.toString());
    }),
  ];
}

/** A YAML editor. A new `text` is merged in, so that the caret and the history stay. */
export function CodeEditor(props: Props) {
  const { text, label, marksIn } = props;
  const host = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView>(undefined);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const view = new EditorView({
      parent: host.current ?? undefined,
      doc: latest.current.text,
      extensions: extensions(latest),
    });
    editor.current = view;
    return () => view.destroy();
  }, []);

  useLayoutEffect(() => editor.current?.contentDOM.setAttribute("aria-label", label), [label]);

  useLayoutEffect(() => {
    const shown = editor.current?.state.doc.toString() ?? text;
    if (isSameText(shown, text)) return;
    editor.current?.dispatch({
      changes: changesBetween(shown, text),
      annotations: [followed.of(true), Transaction.addToHistory.of(false)],
    });
  }, [text]);

  // biome-ignore lint/correctness/useExhaustiveDependencies: each new `text` starts the pause again
  useEffect(() => {
    const timer = setTimeout(() => {
      const view = editor.current;
      if (!view) return;
      const marks = marksIn(view.state.doc.toString()).map((mark) => ({
        ...mark,
        severity: "error" as const,
      }));
      view.dispatch(setDiagnostics(view.state, marks));
    }, PAUSE);
    return () => clearTimeout(timer);
  }, [text, marksIn]);

  return <div ref={host} className="code" />;
}
