// All the keywords of one picture, gathered before any is saved: an answer to a check.
import { changed, keywordChange, markOf, NO_KEYWORDS, nameIn } from "./answers.js";
import { button, kbd } from "./dom.js";
import { KEYS } from "./keys.js";
import { Picker } from "./picker.js";
import { tell } from "./toast.js";

/** @import { ClassId, Desk } from "./types.js" */

export class KeywordAnswer {
  #keywords = NO_KEYWORDS;

  /**
   * @param {Desk} desk
   * @param {{answer: (keywords: ClassId[]) => unknown}} handlers It returns false to refuse.
   */
  constructor(desk, { answer }) {
    this.answer = answer;
    // A keyword that was typed is no class until the answer is saved, but it needs a button.
    const classes = () => {
      const known = desk.classes();
      const typed = this.#keywords.has.filter((id) => !known.some((own) => own.id === id));
      return [...known, ...typed.map((id) => ({ id, label: nameIn(id, desk) }))];
    };
    this.desk = { ...desk, multiple: true, classes };
    this.picker = new Picker(this.desk, {
      choose: this.#choose.bind(this),
      hold: this.#hold.bind(this),
      markOf: (/** @type {ClassId} */ id) => markOf(id, [this.#keywords]),
      hasExamples: true,
    });
    this.done = button(".primary.done", () => this.#finish(), "That is all", kbd(KEYS.confirm));
  }

  get keys() {
    const finish = () => this.#finish();
    return { ...this.picker.keys, "+": finish, "=": finish, "mod+enter": finish };
  }

  /** For the next picture. */
  reset() {
    this.#keywords = NO_KEYWORDS;
    this.picker.clear();
  }

  /** @param {ClassId} id */
  #choose(id, isTyped = false) {
    if (id === this.desk.none) return this.answer([]);
    const change = keywordChange(id, isTyped, [this.#keywords], this.desk);
    this.#keywords = changed(this.#keywords, change);
    this.picker.paint();
    return true;
  }

  /** @param {ClassId} id */
  #hold(id) {
    if (id === this.desk.none) return undefined; // That is the whole answer.
    const before = this.#keywords;
    this.#choose(id);
    const cancel = () => {
      this.#keywords = before;
    };
    return { save() {}, cancel };
  }

  #finish() {
    this.picker.focus();
    if (this.picker.typed) tell(`Press Enter to give “${this.picker.typed}”, or Esc to drop it.`);
    else if (this.#keywords.has.length) this.answer(this.#keywords.has);
    else tell("Choose its keywords, or say “No keywords”.");
  }
}
