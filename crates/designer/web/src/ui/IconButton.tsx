import type { LucideIcon } from "lucide-react";

interface Props {
  icon: LucideIcon;
  label: string;
  onClick: () => void;
  disabled?: boolean;
  pressed?: boolean;
  /** Whether quick clicks on it each count. */
  repeats?: boolean;
}

export function IconButton({ icon: Glyph, label, pressed, repeats, ...rest }: Props) {
  return (
    <button
      type="button"
      className="icon-button"
      title={label}
      aria-label={label}
      aria-pressed={pressed}
      data-repeats={repeats}
      {...rest}
    >
      <Glyph />
    </button>
  );
}
