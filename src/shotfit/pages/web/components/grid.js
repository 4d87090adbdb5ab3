import { Card } from "./card.js";
import { make } from "./dom.js";
import { isInWindow } from "./sight.js";

/** Cards in a fixed order, of which one is current and any may be selected. */
export class Grid {
  cards = [];
  current = null;
  isSpent = false;
  element = make("div.grid");

  constructor(bench, { onchange, ...handlers }) {
    Object.assign(this, { bench, onchange });
    this.handlers = { ...handlers, select: (card, event) => this.#click(card, event) };
  }

  /** Each section is { pictures }, perhaps with a `heading` element. */
  show(sections) {
    this.cards = [];
    this.current = null;
    this.element.replaceChildren();
    for (const { heading, pictures } of sections) {
      if (heading) this.element.append(heading);
      this.append(pictures);
    }
    this.onchange();
  }

  append(pictures) {
    const cards = pictures.map((picture) => new Card(picture, this.bench, this.handlers));
    this.cards.push(...cards);
    this.element.append(...cards.map((card) => card.element));
    if (!this.current) this.#mark(cards[0] ?? null);
  }

  get selected() {
    return this.cards.filter((card) => card.isSelected);
  }

  /** Makes these the selection. */
  select(cards) {
    const wanted = new Set(cards);
    this.isSpent = false;
    for (const card of this.cards.filter((card) => card.isSelected !== wanted.has(card))) {
      card.isSelected = !card.isSelected;
      card.paint();
    }
    this.onchange();
  }

  goTo(card, { scroll = true } = {}) {
    if (!card) return;
    this.#mark(card);
    this.bench.picker.focus(card.face);
    if (scroll) card.element.scrollIntoView({ block: "nearest" });
    this.onchange();
  }

  neighbour(steps, card = this.current) {
    return this.cards[this.cards.indexOf(card) + steps];
  }

  get keys() {
    const beside = {
      arrowleft: () => this.neighbour(-1),
      arrowright: () => this.neighbour(1),
      arrowup: () => this.#inNextRow(-1),
      arrowdown: () => this.#inNextRow(1),
    };
    const pairs = Object.entries(beside).flatMap(([key, find]) => [
      [key, () => this.#moveTo(find())],
      [`shift+${key}`, () => this.#extendTo(find())],
    ]);
    const { scroller, rows } = this.bench;
    const turn = (way) => () => {
      scroller.scrollBy(0, way * 0.85 * scroller.clientHeight);
      this.goTo(this.cards.find((card) => isInWindow(card.image)), { scroll: false });
    };
    const escape = () => {
      rows.mode = "free";
      this.select([]);
    };
    return { ...Object.fromEntries(pairs), pageup: turn(-1), pagedown: turn(1), escape };
  }

  #mark(card) {
    if (this.current) this.current.face.tabIndex = -1;
    this.current = card;
    if (card) card.face.tabIndex = 0;
  }

  toggle(card) {
    if (this.bench.rows.click(card)) return this.goTo(this.current, { scroll: false });
    const kept = this.isSpent ? [] : this.selected;
    this.goTo(card, { scroll: !isInWindow(card.image) });
    this.select(card.isSelected ? kept.filter((other) => other !== card) : [...kept, card]);
  }

  #moveTo(card) {
    if (this.isSpent) this.select([]);
    this.goTo(card);
  }

  #click(card, event) {
    if (event.shiftKey) return this.#extendTo(card);
    this.toggle(card);
  }

  #extendTo(card) {
    if (!card) return;
    const ends = [this.current, card].map((end) => this.cards.indexOf(end));
    const between = this.cards.slice(Math.min(...ends), Math.max(...ends) + 1);
    this.select([...this.selected, ...this.bench.rows.confined(between)]);
    this.goTo(card);
  }

  /** The nearest card in the row below, or above. */
  #inNextRow(direction) {
    const from = this.current.element;
    const beyond = this.cards.filter((c) => direction * (c.element.offsetTop - from.offsetTop) > 0);
    const top = beyond.at(direction > 0 ? 0 : -1)?.element.offsetTop;
    return beyond.findLast(
      ({ element }) => element.offsetTop === top && element.offsetLeft <= from.offsetLeft,
    );
  }
}
