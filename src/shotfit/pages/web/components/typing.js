// Tells a shortcut (a class's number, "+" or "-") from the start of a name such as "1920s".
//
// A shortcut shows on its picture at once and the next picture comes up, but nothing is saved until
// a pause or another action. If the keys that follow turn out to spell a name, the shortcuts are
// taken off the pictures and put in the box. Letters that may yet spell one of the classes leave
// that open, since "1heels" is a number for one picture and a name for the next.
//
// No pause is long enough for everyone. So the latest shortcuts are remembered after they are
// saved, and are undone if they prove to be the start of a name that was typed slowly.
import { loose } from "./format.js";
import { lastLevel } from "./hierarchy.js";
import { isText, nameOf } from "./keys.js";
import { tell } from "./toast.js";

/** @import { ClassId, Desk, Held, Step } from "./types.js" */

/**
 * @typedef {object} Picker
 * @property {Desk} desk
 * @property {HTMLInputElement} box
 * @property {boolean} isTyping Whether the user went to the box on purpose.
 * @property {(key: string) => ClassId | undefined} numbered
 * @property {(id: ClassId) => boolean | Step} choose
 * @property {(id: ClassId) => Held | undefined} [hold] Without it, nothing shows until it is saved.
 * @property {() => Held} [holdConfirmation]
 * @property {() => boolean} isReady
 * @property {(text: string) => void} type
 */

/**
 * @typedef {object} Shortcut
 * @property {string} key
 * @property {number[]} times Of its key, and of some that followed.
 * @property {Held} held
 * @property {boolean} isShown
 */

const PAUSE = 1000; // milliseconds until shortcuts are saved
const SHORT_PAUSE = 400; // where the user waits for that
const IN_ONE_WORD = 500; // between the keys of a name, but too short to look at another picture
const YEAR = 4; // digits, after which numbers are saved without a pause
const HESITATION = 3; // times a name's usual gap between keys, beyond which a key is not part of it

const A_YEAR = /^(1[89]|20)\d\ds?$/;
export const SHORTCUT_AND_WORD = /^[+=-]\d*\p{L}|^\d+\p{L}{3}/u; // as "1canals" is, and "35mm" is not

/** @param {string} name */
export const isOneName = (name) =>
  `Is “${name}” one name? Press Enter again if so, or Esc to drop it.`;

const COMMANDS = ["+", "=", "/", "?", " "];
const COMMANDS_WHILE_TYPING = ["mod+enter", "mod+s", "mod+arrowup", "mod+arrowdown"];
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

/** @type {Shortcut[]} Those that are not saved yet. */
let shortcuts = [];
/** @type {Shortcut[]} The latest that are, for as long as the user does nothing but type. */
let saved = [];
let timer = 0;
let awaitsName = false;

function release() {
  const released = shortcuts;
  [shortcuts, awaitsName] = [[], false];
  clearTimeout(timer);
  return released;
}

function save() {
  const released = release();
  saved = [...saved, ...released].slice(-YEAR - 1);
  for (const { held } of released) held.save();
}

/**
 * For any other action, after which they are no part of a name. A space may be, as in "3 masts".
 * @param {Event} [event]
 */
export function saveShortcuts(event) {
  save();
  if (saved.length && event instanceof KeyboardEvent && event.key === " ") {
    const held = { save() {}, cancel() {} };
    saved.push({ key: " ", times: [event.timeStamp], held, isShown: false });
  } else saved = [];
}

/** @param {Shortcut[]} some */
const keysOf = (some) => some.map(({ key }) => key).join("");

/**
 * Takes them off their pictures, and puts their keys in the box.
 * @type {(picker: Picker, some: Shortcut[]) => void}
 */
function turnIntoName(picker, some) {
  const name = keysOf(some) + picker.box.value;
  release();
  if (saved.includes(some[0])) saved = [];
  for (const { held } of some.toReversed()) held.cancel();
  picker.type(name);
}

for (const type of ["pointerdown", "click", "hashchange", "pagehide"]) {
  addEventListener(type, saveShortcuts, { capture: true });
}
addEventListener("beforeinput", () => awaitsName || save(), { capture: true });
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
  const isSoon = event.timeStamp - last.times[0] < IN_ONE_WORD;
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

/** @param {number[]} times */
function usualGap(times) {
  const gaps = times.slice(1).map((time, place) => time - times[place]);
  return gaps.sort((a, b) => a - b)[gaps.length >> 1] ?? 0;
}

/**
 * The latest shortcuts, if this key shows that they began a name. Where that is only likely, the
 * user has to be asked.
 * @type {(picker: Picker, event: KeyboardEvent) => {start: Shortcut[], isSure: boolean} | undefined}
 */
function slowStart(picker, event) {
  const [{ key }, typed] = [event, picker.box.value];
  const run = [...saved, ...shortcuts];
  /** @type {(isSure: boolean, fits: (name: string, start: Shortcut[]) => boolean) => ReturnType<typeof slowStart>} */
  function longest(isSure, fits) {
    const starts = run.map((_, place) => run.slice(place)).filter(([first]) => first.key !== " ");
    const start = starts.find((own) => fits(keysOf(own) + typed, own));
    return start && { start, isSure };
  }

  if (isText(event)) {
    // Two keys are too few to tell by, if the second has a meaning of its own.
    const isShortcut = picker.numbered(key) !== undefined || [...COMMANDS, "-"].includes(key);
    const hasMeaning = isShortcut || beginsAWordOfAClass(picker, key);
    return longest(
      true,
      (name) => beginsAClass(picker, name + key) && (name.length > 1 || !hasMeaning),
    );
  }
  if (!run.length || nameOf(event) !== "enter" || isAClass(picker, typed)) return undefined;

  const limit = HESITATION * usualGap(run[run.length - 1].times.slice(1));
  /** @param {Shortcut} shortcut */
  const isInStep = ({ times }) => times[1] - times[0] < limit;
  /** @param {string} name */
  const mayBeAName = (name) => !SHORTCUT_AND_WORD.test(name) && !/^\d{5}/.test(name);
  // With nothing in the box, Enter may be meant to enlarge the next picture.
  return (
    longest(typed !== "", (name) => name.length > 1 && isAClass(picker, name)) ??
    longest(typed !== "", (name) => A_YEAR.test(name)) ??
    longest(false, (name, start) => start.every(isInStep) && mayBeAName(name))
  );
}

/**
 * For a picker that shows nothing until the answer is saved.
 * @type {(picker: Picker, id: ClassId | undefined) => Held}
 */
function unshown(picker, id) {
  const isReady = picker.isReady();
  /** @type {boolean | Step} */
  let step = false;
  return {
    save() {
      if (isReady && id !== undefined) step = picker.choose(id);
    },
    cancel: () => typeof step === "object" && step.takeBack?.(),
  };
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
  if (shortcuts.length === YEAR || !isDigit(key)) save();
  const shown = id === undefined ? picker.holdConfirmation?.() : picker.hold?.(id);
  const held = shown ?? unshown(picker, id);
  shortcuts.push({ key, times: [event.timeStamp], held, isShown: Boolean(shown) });
  clearTimeout(timer);
  timer = setTimeout(save, shown ? PAUSE : SHORT_PAUSE);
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

  const isEnter = nameOf(event) === "enter";
  for (const last of [saved.at(-1), shortcuts.at(-1)]) last?.times.push(event.timeStamp);

  const keys = keysOf(shortcuts);
  const reading = keys && readingOf(picker, event, keys);
  if (reading === "name") turnIntoName(picker, shortcuts);
  const slow = saved.length > 0 && slowStart(picker, event);
  if (slow) turnIntoName(picker, slow.start);
  if (slow && !slow.isSure) {
    event.preventDefault();
    tell(isOneName(box.value));
  }
  if (isEnter) saveShortcuts();
  if (slow || reading === "name") return true;
  if (reading === "open") {
    awaitsName = true;
    clearTimeout(timer);
    box.focus();
    return true;
  }

  const isNaming = box.value !== "" || picker.isTyping;
  if (!isNaming && isText(event) && !event.altKey && holdShortcut(picker, event)) return true;
  save();
  if (!isNaming && /\d$/.test(keys) && isEnter) {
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
