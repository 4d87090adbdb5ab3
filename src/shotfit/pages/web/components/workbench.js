// Where pictures get their labels: a grid, the dock of classes under it, and the viewer.
//
// It leaves the keeping of decisions to a `desk`, which the app and the review page each supply:
//   classes()         [{ id, label }], in an order that stays
//   nameOf(id), none  a class's name, and the id of "none of these"
//   decide(pairs)     saves [picture, id or new name or null] pairs as one step
//   undo()
//   compare(picture)  { nearest, examplesOf(id) }: labelled pictures to hold it against
// and perhaps skip(pictures) with the id `skipped`, findSimilar(picture), isSearch, and `awaited`,
// the note on a picture that a check is waiting for.
import { button, fill, kbd, make, refill } from "./dom.js";
import { number } from "./format.js";
import { Grid } from "./grid.js";
import { Picker } from "./picker.js";
import { classOf, isDecided, isOffered } from "./picture.js";
import { tell } from "./toast.js";
import { Viewer } from "./viewer.js";

const LONG_NAME = 13; // characters, which is all that one line of the narrowest card holds

export class Workbench {
  /** `above` and `below` scroll with the grid. `action` is the dock's main button. */
  constructor(desk, { above = [], below = [], action, onMovedOn } = {}) {
    Object.assign(this, { desk, onMovedOn });
    this.scroller = make("div.scroller");
    this.grid = new Grid(desk, this.scroller, {
      enlarge: (card) => this.enlarge(card),
      confirm: (card) => this.#toggle(card),
      onchange: () => this.#paintTarget(),
    });
    const choose = (choice) => this.#give(() => choice);
    const skip = () => this.#act((pictures) => desk.skip(pictures));
    this.viewer = new Viewer(desk, this.grid, { choose, skip });
    this.picker = new Picker(desk, { choose, leave: () => this.focus() });
    this.skip = desk.skip && skip;
    this.target = make("div.target");
    this.accept = button(".primary.accept", () => this.acceptShown(), "Accept all shown", kbd("A"));
    this.dock = make(
      "div.dock",
      { role: "group", ariaLabel: "Give a label" },
      this.target,
      this.picker.form,
      this.picker.chips,
      this.picker.none,
      this.skip && button(".skip", skip, "Skip", kbd("S")),
      action ?? this.accept,
    );
    fill(this.scroller, above, this.grid.element, below);
    this.element = make("div.workbench", {}, this.scroller, this.dock, this.viewer.element);
  }

  get pictures() {
    return this.grid.cards.map((card) => card.picture);
  }

  get keys() {
    const { grid, viewer } = this;
    if (!grid.current) return {};
    const anywhere = { c: () => this.#give(classOf), s: this.skip };
    if (viewer.isOpen) return { ...anywhere, ...viewer.keys, a: null };
    const isOnCard = document.activeElement.matches(".face, body");
    return {
      ...anywhere,
      ...grid.keys,
      ...this.picker.keys,
      a: () => this.dock.querySelector(".accept:enabled:not([hidden])")?.click(),
      "mod+a": () => grid.select(grid.cards.filter((card) => grid.isShown(card))),
      enter: isOnCard ? () => this.enlarge(grid.current) : null,
    };
  }

  show(sections) {
    this.viewer.close();
    this.grid.show(sections);
    this.scroller.scrollTop = 0;
    this.dock.hidden = !this.grid.current;
    this.repaint([]);
  }

  focus() {
    this.grid.goTo(this.grid.current, { scroll: false });
  }

  /** For pictures that come late: letters meant for a box would act on them as keys. */
  focusUnlessTyping() {
    if (!document.activeElement.matches(":read-write")) this.focus();
  }

  enlarge(card) {
    this.grid.goTo(card);
    this.viewer.open();
  }

  /** After a change to the pictures with these ids, or to all, or to the classes. */
  repaint(ids = null) {
    for (const card of ids ? this.#cardsOf(ids) : this.grid.cards) card.paint();
    const hasLongNames = this.desk.classes().some(({ label }) => label.length > LONG_NAME);
    if (!ids?.length) this.grid.element.classList.toggle("long-names", hasLongNames);
    this.picker.paint();
    if (this.viewer.isOpen) this.viewer.paint();
  }

  /** Goes to the first of these pictures, and says whether any is here. */
  reveal(ids) {
    const [card] = this.#cardsOf(ids);
    this.grid.goTo(card);
    if (card && this.viewer.isOpen) this.viewer.move(0);
    return Boolean(card);
  }

  /**
   * Only what is on the screen, and not what is selected: a click marks a guess as wrong. Unless
   * one is, the next pictures that await a decision then come into view.
   */
  async acceptShown() {
    const { grid } = this;
    const offered = grid.cards.filter((card) => isOffered(card.picture));
    const shown = offered.filter((card) => !card.isSelected && grid.isShown(card));
    if (shown.length) await this.desk.decide(shown.map(({ picture }) => [picture, classOf(picture)]));
    if (offered.some((card) => card.isSelected)) return tell("Those that you clicked still need a class.");
    if (!shown.length) tell("No label on the screen awaits you.");
    const waiting = grid.cards.filter((card) => isOffered(card.picture));
    const next = waiting.find((c) => c.element.getBoundingClientRect().bottom > this.#top) ?? waiting[0];
    grid.select([]);
    next?.element.scrollIntoView({ block: "start" });
    grid.goTo(next, { scroll: false });
  }

  get #top() {
    return this.scroller.getBoundingClientRect().top;
  }

  #cardsOf(ids) {
    const wanted = new Set(ids);
    return this.grid.cards.filter((card) => wanted.has(card.picture.id));
  }

  #toggle(card) {
    const { picture } = card;
    this.grid.goTo(card, { scroll: false });
    this.desk.decide([[picture, isDecided(picture) ? null : classOf(picture)]]);
  }

  #give(choiceFor) {
    const isLabel = ([, choice]) => choice !== null && choice !== this.desk.skipped;
    this.#act((pictures) => {
      const pairs = pictures.map((picture) => [picture, choiceFor(picture)]).filter(isLabel);
      return pairs.length ? this.desk.decide(pairs) : null;
    });
  }

  /**
   * Decides on the selection, or else on the current picture if it can be seen. It moves on at
   * once, so that the next key is for the next picture. The label shows when it has been saved.
   */
  #act(decide) {
    const { grid, viewer } = this;
    const selected = viewer.isOpen ? [] : grid.selected;
    if (!selected.length && !viewer.isOpen && !grid.isShown(grid.current)) {
      grid.goTo(grid.cards.find((card) => grid.isShown(card)) ?? grid.current);
      return tell("Nothing was labelled: that picture was out of sight.");
    }
    const cards = selected.length ? selected : [grid.current];
    if (decide(cards.map((card) => card.picture)) === null) {
      return tell("There is no label to confirm. Choose a class.");
    }
    const next = grid.neighbour(1, cards.at(-1));
    if (viewer.isOpen) next ? viewer.move(1) : viewer.close();
    else {
      grid.select([]);
      grid.goTo(next, { scroll: !selected.length });
    }
    this.onMovedOn?.(cards);
  }

  #paintTarget() {
    const { selected, current } = this.grid;
    const cards = selected.length ? selected : current ? [current] : [];
    const shown = cards.slice(0, 3).map((card) => card.picture);
    refill(this.target, [shown.map(({ id }) => id), cards.length], () => [
      make("span.stack", {}, shown.map(({ source }) => make("img", { src: source, alt: "" }))),
      make("span", {}, cards.length > 1 ? `These ${number(cards.length)} are` : "This one is"),
    ]);
  }
}
