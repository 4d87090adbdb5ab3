// Where pictures get their labels: a grid, the dock of classes under it, and the viewer.
//
// It leaves the keeping of decisions to a `desk` for each field (see types.js), which also has:
//   undo()
//   compare(picture)  { nearest, examplesOf(id) }: labelled pictures to hold it against
// and perhaps findSimilar(picture), isSearch, and `awaited`, the note on a picture that a check is
// waiting for.
import { answerOn, isAnswered, isLabelled, isSkipped, markOf } from "./answers.js";
import { fieldTabs } from "./caption.js";
import { button, fill, kbd, make, refill } from "./dom.js";
import { number } from "./format.js";
import { Grid } from "./grid.js";
import { KEYS } from "./keys.js";
import { Labelling } from "./labelling.js";
import { Picker } from "./picker.js";
import { Rows } from "./rows.js";
import { isInWindow } from "./sight.js";
import { saveShortcuts } from "./typing.js";
import { Viewer } from "./viewer.js";

const LONG_NAME = 13; // characters, which is all that one line of the narrowest card holds

export class Workbench {
  /** `above` and `below` scroll with the grid. `action` is the dock's main button. */
  constructor(desk, { above = [], below = [], action, onMovedOn, fields = [desk], decideAll } = {}) {
    Object.assign(this, { desk, desks: fields, onMovedOn, decideAll });
    this.scroller = make("div.scroller");
    this.scroller.onscroll = () => this.#paintTarget();
    this.scroller.onclick = () => {
      if (document.activeElement.matches("body, .scroller") && getSelection().isCollapsed) this.focus();
    };
    const labelling = (this.labelling = new Labelling(this));
    this.grid = new Grid(this, {
      enlarge: (card) => this.enlarge(card),
      confirm: (card) => labelling.tick(card),
      setKeyword: (...what) => labelling.setKeyword(...what),
      goToField: (card, field) => {
        this.activate(field);
        if (!card.isSelected || this.grid.isSpent) this.grid.select([card]);
        this.grid.goTo(card);
      },
      onchange: () => this.#paintTarget(),
    });
    this.rows = new Rows(this.grid, (card) => {
      const answer = answerOn(card, this.desk);
      return !isLabelled(answer, this.desk) && !isSkipped(answer, this.desk);
    });
    const choosing = {
      choose: (id, isTyped) => labelling.give(id, isTyped),
      hold: (id) => labelling.hold(id),
      holdConfirmation: () => labelling.holdConfirmation(),
      markOf: (id) => markOf(id, this.keywordsAimedAt ?? []),
    };
    this.viewer = new Viewer(this, choosing);
    this.picker = new Picker(desk, { ...choosing, leave: () => this.focus() });
    this.aim = make("span.aim", { role: "status" });
    this.tabs = make("div.field-tabs", { role: "group", ariaLabel: "Fields", hidden: fields.length < 2 });
    this.accept = button(".primary.accept", () => this.acceptShown(), "Accept all shown", kbd(KEYS.accept));
    this.dock = make(
      "div.dock",
      { role: "group", ariaLabel: "Give a label" },
      make("div.target", {}, this.aim, this.tabs),
      this.picker.form,
      this.picker.chips,
      this.picker.none,
      desk.skip && button(".skip", () => labelling.skip(), "Skip", kbd(KEYS.skip)),
      action ?? this.accept,
    );
    this.dock.onclick = (event) => {
      if (event.detail && event.target !== this.picker.box) this.focus();
    };
    fill(this.scroller, above, this.grid.element, below);
    this.element = make("div.workbench", {}, this.scroller, this.dock, this.viewer.element);
    this.grid.element.classList.toggle("several", fields.length > 1 || Boolean(desk.multiple));
  }

  get pictures() {
    return this.grid.cards.map((card) => card.picture);
  }

  get keys() {
    const { desks, grid, labelling, viewer } = this;
    if (!grid.current) return {};
    const field = (steps) => () => this.activate(desks.at((desks.indexOf(this.desk) + steps) % desks.length));
    const anywhere = {
      "mod+arrowright": this.desk.skip && (() => labelling.skip()),
      "mod+arrowup": field(-1),
      "mod+arrowdown": field(1),
    };
    if (viewer.isOpen) return { ...anywhere, ...viewer.keys, "mod+enter": () => {} };
    const isOnCard = document.activeElement.matches(".face, .find input, body");
    return {
      ...anywhere,
      ...grid.keys,
      ...this.picker.keys,
      "mod+enter": () => this.dock.querySelector(".accept:enabled:not([hidden])")?.click(),
      "mod+a": () => labelling.selectShown(),
      enter: isOnCard ? () => this.enlarge(grid.current) : null,
      " ": isOnCard ? () => grid.toggle(grid.current) : null,
    };
  }

  /** Sections that say `isGroup` are rows to be named. */
  show(sections) {
    saveShortcuts();
    this.viewer.close();
    if (this.grid.current) this.picker.clear();
    this.grid.show(sections);
    this.scroller.scrollTop = 0;
    this.dock.hidden = !this.grid.current;
    const groups = sections.filter(({ isGroup, pictures }) => isGroup && pictures.length);
    this.rows.show(groups.map(({ pictures }) => this.#cardsOf(pictures.map(({ id }) => id))));
    this.activate(this.desks[0]);
    this.repaint([]);
  }

  selectGroup(place) {
    this.rows.select(place);
  }

  /** Makes this the field that names and numbers go to. */
  activate(desk) {
    if (desk === this.desk) return;
    this.desk = this.picker.desk = desk;
    this.repaint();
  }

  focus() {
    this.grid.goTo(this.grid.current, { scroll: false });
  }

  /** For pictures that come late, which must not take the cursor from a search. */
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
    this.#paintTarget();
    if (this.viewer.isOpen) this.viewer.paint();
  }

  /** Goes to the first of these pictures, and says whether any is here. */
  reveal(ids) {
    const [card] = this.#cardsOf(ids);
    this.grid.goTo(card);
    if (card) this.activate(this.desks.find((desk) => !isAnswered(answerOn(card, desk), desk)) ?? this.desk);
    if (card && this.viewer.isOpen) this.viewer.move(0);
    else if (card) this.rows.goBackTo(card);
    return Boolean(card);
  }

  acceptShown() {
    return this.labelling.acceptShown();
  }

  lookedAt() {
    return this.labelling.lookedAt();
  }

  #cardsOf(ids) {
    const wanted = new Set(ids);
    return this.grid.cards.filter((card) => wanted.has(card.picture.id));
  }

  #paintTarget() {
    const { desk, desks, grid } = this;
    const cards = this.labelling.aimedAt;
    const shown = cards.slice(0, 3).map((card) => card.picture);
    const hidden = grid.selected.filter((card) => !isInWindow(card.image)).length;
    const words = desk.multiple ? ["This one has", "have"] : ["This one is", "are"];
    const said = cards.length === 1 ? cards[0].face.ariaLabel : "";
    refill(this.aim, [shown.map(({ id }) => id), cards.length, hidden, said], () => [
      make("span.stack", {}, shown.map(({ source }) => make("img", { src: source, alt: "" }))),
      make(
        "span",
        {},
        cards.length > 1 ? `These ${number(cards.length)} ${words[1]}` : words[0],
        hidden > 0 && make("small", {}, `Not the ${number(hidden)} out of sight`),
      ),
      make("span.spoken", {}, said),
    ]);
    refill(this.tabs, desks.indexOf(desk), () => fieldTabs(desks, desk, (other) => this.activate(other)));
    this.keywordsAimedAt = this.labelling.keywordsOf(cards);
    this.picker.paint();
    if (this.viewer.isOpen) this.viewer.picker.paint();
  }
}
