import { type ReactNode, useState } from "react";

interface Props {
  title: string;
  /** The label of the button that goes ahead. */
  action: string;
  danger?: boolean;
  /** What the user has to type first. */
  word?: string;
  onConfirm: () => void;
  onClose: () => void;
  children: ReactNode;
}

export function showModal(dialog: HTMLDialogElement | null): void {
  if (dialog && !dialog.open) dialog.showModal();
}

export function Dialog({ title, action, danger, word, onConfirm, onClose, children }: Props) {
  const [typed, setTyped] = useState("");
  return (
    <dialog ref={showModal} aria-label={title} onClose={onClose}>
      {/* Closing by the form gives the focus back to where it was. */}
      <form method="dialog" onSubmit={onConfirm}>
        <h2>{title}</h2>
        {children}
        {word && (
          <label>
            <span>
              Type <code>{word}</code> to confirm
            </span>
            <input value={typed} onChange={(event) => setTyped(event.target.value)} />
          </label>
        )}
        <div className="actions">
          <button
            type="button"
            className="button"
            onClick={(event) => event.currentTarget.closest("dialog")?.close()}
          >
            Cancel
          </button>
          <button
            type="submit"
            className={danger ? "button danger" : "button primary"}
            disabled={!!word && typed !== word}
          >
            {action}
          </button>
        </div>
      </form>
    </dialog>
  );
}
