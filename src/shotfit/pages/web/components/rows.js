// Rows of look-alike pictures, which are named one after another.
//
// The row being named is the selection. A click means "this one does not belong", in whichever
// row it falls, and so never adds a picture of another row.
import { isInWindow } from "./sight.js";

/** @import { Card, Grid } from "./types.js" */

export class Rows {
  /** @type {Card[][]} */
  rows = [];
  place = 0;
  /** @type {"naming" | "mending" | "free"} Mending is a detour to a row that has its name. */
  mode = "free";

  /**
   * @param {Grid} grid
   * @param {(card: Card) => boolean} isOpen Whether the user has yet to decide on it.
   */
  constructor(grid, isOpen) {
    this.grid = grid;
    this.isOpen = isOpen;
  }

  /** @param {Card[][]} rows */
  show(rows) {
    this.rows = rows;
    this.mode = "free";
    if (rows.length) this.select(0, false);
  }

  /** @param {number} place */
  select(place, scroll = true) {
    const row = this.rows[place];
    const open = row.filter((card) => this.isOpen(card));
    // A row that has its name is selected in order to change that.
    const wanted = open.filter((card) => !card.isLeftOut).length ? open : row;
    const cards = wanted.filter((card) => !card.isLeftOut);
    [this.place, this.mode] = [place, "naming"];
    if (scroll) row[row.length - 1].element.scrollIntoView({ block: "nearest" });
    this.grid.select(cards);
    this.grid.goTo(cards[0] ?? row[0], { scroll });
  }

  /** After a name: selects the next row that has none, and says whether rows are being named. */
  goOn() {
    if (this.mode === "free") return false;
    const first = this.mode === "naming" ? this.place + 1 : this.place;
    const next = this.rows.findIndex((row, place) => place >= first && row.every(this.isOpen));
    if (next >= 0) this.select(next);
    else this.mode = "free";
    return true;
  }

  /**
   * After an undo or a redo of this card, so that the next name is for the right row.
   * @param {Card} card
   */
  goBackTo(card) {
    const place = this.rows.findIndex((row) => row.includes(card));
    if (place < 0) return;
    if (this.rows[place].every(this.isOpen)) this.select(place);
    else if (this.mode === "naming" && place === this.place) {
      this.grid.select([]);
      this.goOn();
    }
  }

  /**
   * Those of the cards that may be selected together.
   * @param {Card[]} cards
   */
  confined(cards) {
    if (this.mode !== "naming") return cards;
    return cards.filter((card) => this.rows[this.place].includes(card));
  }

  /**
   * Says whether the click was dealt with here.
   * @param {Card} card
   */
  click(card) {
    if (this.mode !== "naming") return false;
    const place = this.rows.findIndex((row) => row.includes(card));
    if (place === this.place) {
      card.isLeftOut = card.isSelected;
      this.grid.select(this.grid.cards.filter((own) => own.isSelected !== (own === card)));
    } else if (this.rows[place].every(this.isOpen)) {
      card.isLeftOut = !card.isLeftOut;
      if (!this.grid.selected.some(({ image }) => isInWindow(image))) this.select(place, false);
    } else {
      this.mode = "mending";
      this.grid.select([card]);
      this.grid.goTo(card, { scroll: false });
    }
    card.paint();
    return true;
  }
}
