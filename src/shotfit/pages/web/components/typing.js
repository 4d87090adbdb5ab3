// Tells a class's number from the start of a name such as "1920s".
//
// A number shows on its picture at once and the next picture comes up, but nothing is saved until
// a pause or another action. If the keys that follow turn out to spell a name, the numbers are
// taken off the pictures and put in the box.
import { loose } from "./format.js";
import { isText, nameOf } from "./keys.js";

/** @import { ClassId, Desk, Held } from "./types.js" */

/**
 * @typedef {object} Picker
 * @property {Desk} desk
 * @property {HTMLInputElement} box
 * @property {boolean} isTyping Whether the user went to the box on purpose.
 * @property {(key: string) => ClassId | undefined} numbered
 * @property {(id: ClassId) => unknown} choose
 * @property {(id: ClassId) => Held} [hold] Without it, a number shows nothing until it is saved.
 * @property {() => boolean} isReady
 * @property {(text: string) => void} type
 */

const PAUSE = 1000; // milliseconds until numbers are saved
const SHORT_PAUSE = 400; // where the user waits for that
const IN_ONE_WORD = 500; // between the keys of a name, but too short to look at another picture
const YEAR = 4; // digits, after which numbers are saved without a pause

const COMMANDS = ["+", "=", "-", "/", "?", " "];
const COMMANDS_WHILE_TYPING = ["mod+enter", "mod+s", "mod+arrowup", "mod+arrowdown"];
const MODIFIERS = ["Shift", "Control", "Alt", "AltGraph", "Meta", "CapsLock"];

/** @type {{digit: string, time: number, held: Held}[]} */
let numbers = [];
let timer = 0;

function release() {
  const held = numbers.map((number) => number.held);
  numbers = [];
  clearTimeout(timer);
  return held;
}

export function saveNumbers() {
  for (const held of release()) held.save();
}

for (const type of ["pointerdown", "click", "beforeinput", "hashchange", "pagehide"]) {
  addEventListener(type, saveNumbers, { capture: true });
}
addEventListener("blur", saveNumbers);

/** @type {(picker: Picker, start: string) => boolean} */
const beginsAClass = ({ desk }, start) =>
  desk.classes().some(({ label }) => loose(label).startsWith(loose(start)));

/** @type {(picker: Picker, event: KeyboardEvent, digits: string) => boolean} */
function spellsAName(picker, event, digits) {
  const { key } = event;
  const isSoon = event.timeStamp - numbers[numbers.length - 1].time < IN_ONE_WORD;
  if (nameOf(event) === "enter") {
    const isKnown = picker.desk.classes().some(({ label }) => label === digits);
    return isKnown || (isSoon && digits.length > 2);
  }
  if (key === "Backspace") return true;
  if (!isText(event) || key === "+" || key === "=" || event.repeat) return false;
  if (beginsAClass(picker, digits + key)) return true;
  return /^\d$/.test(key) ? picker.numbered(key) === undefined || !picker.hold : isSoon;
}

/** @type {(picker: Picker, event: KeyboardEvent, id: ClassId) => void} */
function holdNumber(picker, event, id) {
  event.preventDefault();
  if (event.repeat) return;
  if (numbers.length === YEAR) saveNumbers();
  const isReady = picker.isReady();
  const held = picker.hold?.(id) ?? { save: () => isReady && picker.choose(id), cancel() {} };
  numbers.push({ digit: event.key, time: event.timeStamp, held });
  clearTimeout(timer);
  timer = setTimeout(saveNumbers, picker.hold ? PAUSE : SHORT_PAUSE);
}

/**
 * Deals with a key that is a number or belongs to a name, and says whether it was one.
 * @type {(picker: Picker, event: KeyboardEvent) => boolean}
 */
export function takeKey(picker, event) {
  const { box } = picker;
  const { key } = event;
  if (MODIFIERS.includes(key)) return true;

  const digits = numbers.map(({ digit }) => digit).join("");
  if (digits && spellsAName(picker, event, digits)) {
    for (const held of release().reverse()) held.cancel();
    picker.type(digits);
    return true;
  }

  const isNaming = box.value !== "" || picker.isTyping;
  const id = !isNaming && isText(event) && !event.altKey ? picker.numbered(key) : undefined;
  if (id !== undefined && (picker.hold || !beginsAClass(picker, key))) {
    holdNumber(picker, event, id);
    return true;
  }
  saveNumbers();
  if (digits && nameOf(event) === "enter") {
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
