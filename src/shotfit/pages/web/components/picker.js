import { SEMICOLON } from "./answers.js";
import { button, form, kbd, make, named, refill } from "./dom.js";
import { byName, loose, tidy } from "./format.js";
import { allLevels, lastLevel } from "./hierarchy.js";
import { KEYS } from "./keys.js";
import { thumbnail } from "./thumbnail.js";
import { tell } from "./toast.js";
import { isOneName, SHORTCUT_AND_WORD, saveShortcuts, takeKey } from "./typing.js";

const NUMBERED = 9;

/** The classes as buttons, and a box that finds one or adds one. */
export class Picker {
  #marked = 0; // the option that Enter takes
  #options = [];
  #queried = "";

  /**
   * `choose` is given a class's id, or a new name, and returns false to refuse it. `leave` takes
   * the focus back. typing.js describes `hold`, and `markOf` says how to draw a keyword.
   */
  constructor(desk, { choose, leave = () => {}, hold, holdConfirmation = undefined, markOf, isReady = () => true, hasExamples = false }) {
    Object.assign(this, { desk, choose, leave, hold, holdConfirmation, markOf, isReady, hasExamples });
    this.chips = make("div.chips", { role: "group", ariaLabel: "Classes" });
    this.box = make("input", { ariaLabel: "Class", autocomplete: "off", dir: "auto" });
    this.box.oninput = () => this.#mark(0);
    this.box.onkeydown = (event) => this.#press(event);
    this.box.onclick = () => this.type(this.box.value);
    this.box.onblur = () => this.form.classList.remove("typing");
    this.form = form(".find", () => this.typed && this.#take(this.#marked), this.box);
    this.none = button(".none", () => this.#give(this.desk.none), make("span"), kbd(KEYS.none));
    this.none.title = "It belongs to no class that you want. The model learns from that too.";
    this.paint();
  }

  get keys() {
    return {
      typing: (event) => takeKey(this, event),
      "/": () => this.type(""),
      " ": document.activeElement === this.box ? () => {} : null,
    };
  }

  get isTyping() {
    return this.form.classList.contains("typing");
  }

  get typed() {
    return tidy(this.box.value);
  }

  numbered(key) {
    return /^[1-9]$/.test(key) ? this.desk.classes()[key - 1]?.id : undefined;
  }

  /** An input method works only in a box, so that keeps the cursor, unless it would raise a keyboard. */
  focus(otherwise = null) {
    this.form.classList.remove("typing");
    (matchMedia("(pointer: coarse)").matches ? otherwise : this.box)?.focus({ preventScroll: true });
  }

  type(text) {
    this.box.focus();
    this.form.classList.add("typing");
    if (text !== this.box.value) this.box.value = text;
    this.#mark(0);
  }

  clear() {
    this.box.value = "";
    this.paint();
  }

  paint() {
    const classes = this.desk.classes();
    const kind = this.desk.multiple ? "keyword" : "class";
    this.box.placeholder = classes.length ? `Type a ${kind}` : "Type a name";
    this.none.firstChild.textContent = this.desk.multiple ? "No keywords" : "None of these";
    this.#options = this.typed ? this.#matches(classes, kind) : this.#inOrder(classes);
    const shown = this.#options.map(({ id, label, example }) => [label, this.hasExamples && example, this.#markOf(id)]);
    refill(this.chips, [shown, this.typed, this.#marked], () =>
      this.#options.map((option, place) => this.#chip(option, place)),
    );
  }

  #markOf(id) {
    return this.desk.multiple ? this.markOf?.(id) : undefined;
  }

  /** The numbered ones keep their places as classes are added. The rest go by name. */
  #inOrder(classes) {
    const rest = classes.slice(NUMBERED).sort((a, b) => byName(a.label, b.label));
    return [...classes.slice(0, NUMBERED), ...rest];
  }

  /** Enter takes exactly what was typed. A class that only begins like it needs the arrow keys. */
  #matches(classes, kind) {
    const [name, wanted] = [this.typed, loose(this.typed)];
    const all = [...classes, { id: this.desk.none, label: this.desk.nameOf(this.desk.none) }];
    const isIt = (label) => loose(label) === wanted || (this.desk.multiple && loose(lastLevel(label)) === wanted);
    const rank = ({ label }) =>
      (label === name) + (loose(label) === wanted) + 2 * isIt(label) + loose(label).startsWith(wanted);
    const found = all.filter(({ label }) => loose(label).includes(wanted));
    found.sort((a, b) => rank(b) - rank(a));
    const isKnown = found.some(({ label }) => isIt(label));
    if (isKnown) return found;
    const byNumber = classes.filter(({ id }) => id === this.numbered(wanted));
    const where = this.desk.title ? ` to ${this.desk.title}` : "";
    return [...byNumber, { id: name, label: `Add the ${kind} “${name}”${where}` }, ...found];
  }

  #chip({ id, label, example }, place) {
    const isMarked = this.typed && place === this.#marked;
    const mark = this.#markOf(id);
    const chip = button(
      `.chip${isMarked ? ".marked" : ""}${mark ? `.${mark}` : ""}`,
      () => this.#take(place),
      this.hasExamples && example && thumbnail(example, ""),
      named(this.desk.multiple ? allLevels(label) : label),
      isMarked ? kbd("Enter") : !this.typed && place < NUMBERED && kbd(place + 1),
    );
    if (mark !== undefined) chip.ariaPressed = mark === "guessed" ? "mixed" : mark === "given";
    return chip;
  }

  #take(place) {
    const [{ id }, text] = [this.#options[place], this.box.value];
    const doubt = id === this.typed && id !== this.#queried && this.#doubtAbout(id);
    if (doubt) {
      this.#queried = id;
      return tell(doubt);
    }
    this.clear();
    if (this.#give(id, Boolean(text)) === false && text) this.type(text);
  }

  /** Why this may not be meant as a new name. */
  #doubtAbout(name) {
    const classes = this.desk.classes();
    if (classes.some(({ id }) => id === name)) return "";
    const longer = classes.find(({ label }) => loose(label).startsWith(loose(name)));
    if (longer) return `Press ↓ for “${longer.label}”, or Enter again to add “${name}”.`;
    if (SHORTCUT_AND_WORD.test(name)) return isOneName(name);
    // In a check, a slip of the keys would count against the model.
    const isNew = (own) => tidy(own) && !classes.some(({ label }) => loose(label) === loose(own));
    const added = this.desk.isCheck && (this.desk.multiple ? name.split(SEMICOLON) : [name]).find(isNew);
    return added ? `“${tidy(added)}” is new. Press Enter again to add it, or Esc to drop it.` : "";
  }

  #give(id, isTyped = false) {
    this.leave();
    this.focus();
    return this.choose(id, isTyped);
  }

  #mark(place) {
    this.#marked = Math.max(0, Math.min(place, this.#options.length - 1));
    this.paint();
    this.chips.querySelector(".marked")?.scrollIntoView({ block: "nearest" });
  }

  #press(event) {
    const steps = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const isMine = steps ? this.box.value && !event.ctrlKey && !event.metaKey : this.box.value || this.isTyping;
    if (event.isComposing || !isMine || !(steps || event.key === "Escape")) return;
    event.preventDefault();
    saveShortcuts();
    if (steps) return this.#mark(this.#marked + steps);
    this.clear();
    this.leave();
    this.focus();
  }
}
