// Keys, and the slips of the hand that must not count as a second decision.
import { ask } from "./dialog.js";
import { make } from "./dom.js";
import { KEYS, nameOf } from "./keys.js";
import { saveShortcuts } from "./typing.js";

const MAY_REPEAT = /^(shift\+)?arrow|^page/;

/** `actions()` gives what each key does just now, such as { "+": confirm, "mod+z": undo }. */
export function listen(actions) {
  document.addEventListener("keydown", (event) => {
    if (!event.key || event.isComposing || event.defaultPrevented) return;
    if (event.target.matches("input:not(.find input), textarea")) return;
    if (document.querySelector("dialog.question[open]")) return;
    if (actions().typing?.(event)) return;
    saveShortcuts(event);
    const key = nameOf(event);
    if (event.altKey || (event.target.matches("select") && !key.startsWith("mod+"))) return;
    const action = actions()[key];
    if (action || (event.repeat && key === "enter")) event.preventDefault();
    if (!event.repeat || MAY_REPEAT.test(key)) action?.();
  });
  // The second half of a double click would land on whatever the first has brought up.
  document.addEventListener(
    "click",
    (event) => {
      const mayRepeat = event.target.closest(".face, .previous, .next, input, textarea, label");
      if (event.detail > 1 && !mayRepeat) {
        event.stopPropagation();
        event.preventDefault();
      }
    },
    { capture: true },
  );
}

export const historyKeys = (undo, redo) => ({
  "mod+z": undo,
  "mod+shift+z": redo,
  "mod+y": redo,
});

const SHARED_KEYS = [
  ["a b c", "Type a class, old or new. Enter gives it"],
  ["1–9", "Give one of the numbered classes"],
  [KEYS.confirm, "Confirm the label that is shown. So does ="],
  [KEYS.none, "None of these"],
  [KEYS.accept, "Accept all that are on the screen"],
  ["← → ↑ ↓", "Move from picture to picture"],
  ["Space", "Select, or unselect. Shift with an arrow selects several"],
  [KEYS.selectAll, "Select all on the screen, but not your own labels"],
  ["Enter", "Enlarge. Esc closes"],
  ["/", "Make the next key part of a name, even a digit"],
  [KEYS.undo, "Undo"],
  [KEYS.redo, "Redo"],
];

export function showKeys(...more) {
  const fields = document.querySelector(".field-tab + .field-tab") ? [[KEYS.field, "Go to another field"]] : [];
  const rows = [...SHARED_KEYS, ...fields, ...more].flatMap(([keys, meaning]) => [
    make("dt", {}, make("kbd", {}, keys)),
    make("dd", {}, meaning),
  ]);
  ask({ title: "Keys", body: [make("dl.keys", {}, rows)] });
}
