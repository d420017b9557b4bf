import { type KeyboardEvent, useRef, useState } from "react";
import { flushSync } from "react-dom";
import { referencesAt, type Suggestions } from "../editor/references";
import { schemaOf, useServer } from "../state/server";
import { Options, stepped } from "../ui/Options";

type TextControl = HTMLInputElement | HTMLTextAreaElement;

/** Offers references under a text field of `instance`, for wherever its caret is. */
export function useReferences(id: string, instance: string | undefined, setText: (text: string) => void) {
  const [offer, setOffer] = useState<Suggestions & { control: TextControl; text: string }>();
  const [active, setActive] = useState(-1);
  const asked = useRef(0);

  const close = () => {
    asked.current++;
    setOffer(undefined);
  };
  const suggest = async (control: TextControl) => {
    const { project } = useServer.getState();
    const [turn, text] = [++asked.current, control.value];
    const found =
      project && (await referencesAt(text, control.selectionStart ?? 0, { project, schemaOf }, instance));
    if (turn !== asked.current) return;
    setOffer(found?.options.length ? { ...found, control, text } : undefined);
    setActive(found?.isWanted ? 0 : -1);
  };
  const accept = (index: number) => {
    const option = offer?.options[index];
    close();
    if (!option || offer.control.value !== offer.text) return;
    const start = offer.text.slice(0, offer.from) + option.apply;
    flushSync(() => setText(start + offer.text.slice(offer.to)));
    offer.control.setSelectionRange(start.length, start.length);
  };
  /** Says whether the key was one for the list. */
  const takes = (event: KeyboardEvent): boolean => {
    if (!offer) return false;
    const next = stepped(event, active, offer.options.length);
    if (next !== undefined) setActive(next);
    else if (event.key === "Escape") close();
    else if (
      (event.key === "Enter" || event.key === "Tab") &&
      active >= 0 &&
      offer.control.value === offer.text
    )
      accept(active);
    else return false;
    event.preventDefault();
    return true;
  };
  const options = offer?.options.map(({ label }) => ({ key: label, content: <code>{label}</code> }));
  return {
    suggest,
    close,
    takes,
    list: options && <Options id={id} options={options} active={active} onChoose={accept} />,
    activeId: options && active >= 0 ? `${id}-${active}` : undefined,
  };
}
