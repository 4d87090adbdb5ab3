// Tells a shortcut (a class's number, "+" or "-") from the start of a name such as "1920s".
//
// A shortcut shows on its picture at once and the next picture comes up, but nothing is saved until
// a pause or another action. If the keys that follow turn out to spell a name, the shortcuts are
// taken off the pictures and put in the box. Letters that may yet spell one of the classes leave
// that open, since "1heels" is a number for one picture and a name for the next.
import { loose } from "./format.js";
import { lastLevel } from "./hierarchy.js";
import { isText, nameOf } from "./keys.js";

/** @import { ClassId, Desk, Held } from "./types.js" */

/**
 * @typedef {object} Picker
 * @property {Desk} desk
 * @property {HTMLInputElement} box
 * @property {boolean} isTyping Whether the user went to the box on purpose.
 * @property {(key: string) => ClassId | undefined} numbered
 * @property {(id: ClassId) => unknown} choose
 * @property {(id: ClassId) => Held | undefined} [hold] Without it, nothing shows until it is saved.
 * @property {() => Held} [holdConfirmation]
 * @property {() => boolean} isReady
 * @property {(text: string) => void} type
 */

const PAUSE = 1000; // milliseconds until shortcuts are saved
const SHORT_PAUSE = 400; // where the user waits for that
const IN_ONE_WORD = 500; // between the keys of a name, but too short to look at another picture
const YEAR = 4; // digits, after which numbers are saved without a pause

const COMMANDS = ["+", "=", "/", "?", " "];
const COMMANDS_WHILE_TYPING = ["mod+enter", "mod+s", "mod+arrowup", "mod+arrowdown"];
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

/** @type {{key: string, time: number, held: Held, isShown: boolean}[]} */
let shortcuts = [];
let timer = 0;
let awaitsName = false;

function release() {
  const held = shortcuts.map((shortcut) => shortcut.held);
  [shortcuts, awaitsName] = [[], false];
  clearTimeout(timer);
  return held;
}

export function saveShortcuts() {
  for (const held of release()) held.save();
}

for (const type of ["pointerdown", "click", "hashchange", "pagehide"]) {
  addEventListener(type, saveShortcuts, { capture: true });
}
addEventListener("beforeinput", () => awaitsName || saveShortcuts(), { capture: true });
addEventListener("blur", saveShortcuts);

/** @param {string} key */
const isDigit = (key) => /^\d$/.test(key);

/** @type {(picker: Picker, start: string) => boolean} */
const beginsAClass = ({ desk }, start) =>
  desk.classes().some(({ label }) => loose(label).startsWith(loose(start)));

/** @type {(picker: Picker, start: string) => boolean} */
function beginsAWordOfAClass({ desk }, start) {
  const ends = desk.classes().flatMap(({ label }) => {
    const words = label.split(/[\s|]+/);
    return words.map((_, place) => words.slice(place).join(" "));
  });
  return ends.some((end) => loose(end).startsWith(loose(start)));
}

/** @type {(picker: Picker, name: string) => boolean} */
const isAClass = ({ desk }, name) =>
  desk.classes().some(({ label }) => [label, lastLevel(label)].map(loose).includes(loose(name)));

/**
 * What the keys that are held back turn out to be, now that this one follows.
 * @type {(picker: Picker, event: KeyboardEvent, keys: string) => "name" | "shortcuts" | "open"}
 */
function readingOf(picker, event, keys) {
  const { key } = event;
  const [last, typed] = [shortcuts[shortcuts.length - 1], picker.box.value];
  const isSoon = event.timeStamp - last.time < IN_ONE_WORD;
  /** @param {boolean} isName */
  const either = (isName) => (isName ? "name" : "shortcuts");
  if (typed) {
    if (isText(event)) return beginsAWordOfAClass(picker, typed + key) ? "open" : "name";
    return either(key !== "Backspace" && !isAClass(picker, typed));
  }
  if (nameOf(event) === "enter")
    return either(isAClass(picker, keys) || (isSoon && keys.length > 2));
  if (key === "Backspace") return "name";
  if (!isText(event) || key === "+" || key === "=" || event.repeat) return "shortcuts";
  if (beginsAClass(picker, keys + key)) return "name";
  if (isDigit(key)) return either(picker.numbered(key) === undefined || !last.isShown);
  if (key === "-" || key === "/") return either(isSoon && isDigit(last.key));
  if (key === "Process") return either(isSoon); // An input method does not say what it will write.
  return last.isShown && key !== " " && beginsAWordOfAClass(picker, key) ? "open" : "name";
}

/**
 * Begins what a key stands for, and says whether it is a shortcut.
 * @type {(picker: Picker, event: KeyboardEvent) => boolean}
 */
function holdShortcut(picker, event) {
  const { key } = event;
  const id = key === "-" ? picker.desk.none : picker.numbered(key);
  const confirms = (key === "+" || key === "=") && picker.holdConfirmation;
  if (!confirms && (id === undefined || (!picker.hold && beginsAClass(picker, key)))) return false;
  event.preventDefault();
  if (event.repeat) return true;
  if (shortcuts.length === YEAR || !isDigit(key)) saveShortcuts();
  const isReady = picker.isReady();
  const shown = id === undefined ? picker.holdConfirmation?.() : picker.hold?.(id);
  const held = shown ?? {
    save: () => isReady && id !== undefined && picker.choose(id),
    cancel() {},
  };
  shortcuts.push({ key, time: event.timeStamp, held, isShown: Boolean(shown) });
  clearTimeout(timer);
  timer = setTimeout(saveShortcuts, shown ? PAUSE : SHORT_PAUSE);
  return true;
}

/**
 * Deals with a key that is a shortcut or belongs to a name, and says whether it was one.
 * @type {(picker: Picker, event: KeyboardEvent) => boolean}
 */
export function takeKey(picker, event) {
  const { box } = picker;
  const { key } = event;
  if (MODIFIERS.includes(key)) return true;

  const keys = shortcuts.map((shortcut) => shortcut.key).join("");
  const reading = keys && readingOf(picker, event, keys);
  if (reading === "name") {
    const name = keys + box.value;
    for (const held of release().reverse()) held.cancel();
    picker.type(name);
    return true;
  }
  if (reading === "open") {
    awaitsName = true;
    clearTimeout(timer);
    box.focus();
    return true;
  }

  const isNaming = box.value !== "" || picker.isTyping;
  if (!isNaming && isText(event) && !event.altKey && holdShortcut(picker, event)) return true;
  saveShortcuts();
  if (!isNaming && /\d$/.test(keys) && nameOf(event) === "enter") {
    event.preventDefault(); // It only ends the number.
    return true;
  }

  const isOnControl = document.activeElement?.matches("button:not(.face), a, select, summary");
  if (isOnControl && (key === " " || !isText(event))) return false;
  const isForBox = box.value
    ? !COMMANDS_WHILE_TYPING.includes(nameOf(event))
    : isText(event) && key !== " " && (isNaming || event.altKey || !COMMANDS.includes(key));
  // The browser gives the character to whatever has the focus once this returns.
  if (isForBox) box.focus();
  return isForBox;
}
