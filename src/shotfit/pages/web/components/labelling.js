// Every way in which a workbench gives a label, and the one rule that they share: an action
// reaches only pictures that the user has in sight, and has had for long enough to look at.
import {
  answerOn,
  confirmation,
  fieldsToAccept,
  isAnswered,
  isLabelled,
  keywordChange,
  NO_KEYWORDS,
  SEMICOLON,
} from "./answers.js";
import { counted, loose } from "./format.js";
import { KEYS } from "./keys.js";
import { GLANCE, hasSeen, isInWindow, isLoading, LOOK, recall } from "./sight.js";
import { tell } from "./toast.js";

/** @import { Rows } from "./rows.js" */
/** @import { Card, Choice, ClassId, Desk, Grid, Held, Picture, Step } from "./types.js" */

/**
 * @typedef {object} Workbench
 * @property {Desk} desk The active field's.
 * @property {Desk[]} desks
 * @property {Grid} grid
 * @property {Rows} rows
 * @property {HTMLElement} scroller
 * @property {{typed: string}} picker
 * @property {{isOpen: boolean, image: Element, move: (steps: number) => void, close: () => void}} viewer
 * @property {(desk: Desk) => void} activate
 * @property {(ids: Picture["id"][]) => void} repaint
 * @property {(steps: [Desk, [Picture, Choice][]][]) => Step} [decideAll]
 * @property {(cards: Card[]) => void} [onMovedOn]
 */

/** @typedef {{card: Card, desk: Desk, choice: Choice}} Decision */

/** @type {(card: Card) => boolean} */
const isMissing = ({ image }) => image.classList.contains("missing");

/** @type {(card: Card) => boolean} A wall shows no words: its heading names the class. */
const hasWords = ({ words }) => words.getClientRects().length > 0;

/** @type {(card: Card, milliseconds: number) => boolean} */
const hasRead = (card, milliseconds) =>
  hasSeen(card.image, milliseconds) && (!hasWords(card) || hasSeen(card.words, milliseconds));

/** @type {(card: Card) => boolean} */
const isOnScreen = (card) => isInWindow(card.image) && (!hasWords(card) || isInWindow(card.words));

export class Labelling {
  /** @type {Set<Promise<unknown>>} */
  #saves = new Set();
  #isAccepting = false;
  #queried = "";

  /** @param {Workbench} bench */
  constructor(bench) {
    this.bench = bench;
  }

  /** What the next class is for: the selection as far as it is on the screen, else the current. */
  get aimedAt() {
    const { grid, viewer } = this.bench;
    const selected = viewer.isOpen ? [] : grid.selected.filter(({ image }) => isInWindow(image));
    return selected.length ? selected : [grid.current].filter(Boolean);
  }

  /** @param {Card[]} cards */
  keywordsOf(cards) {
    return cards.map((card) => answerOn(card, this.bench.desk).keywords ?? NO_KEYWORDS);
  }

  /**
   * Gives a class or a keyword, and says whether it did.
   * @param {ClassId} id
   */
  give(id, isTyped = false) {
    return this.hold(id, isTyped).save() !== false;
  }

  /**
   * Shows the class on its pictures and moves on, but leaves the saving to the caller.
   * @param {ClassId} id
   * @returns {Held}
   */
  hold(id, isTyped = false) {
    const { desk } = this.bench;
    const isNew = typeof id === "string" && !desk.classes().some((known) => known.id === id);
    const doubt = isNew && id !== desk.none && this.#doubtAbout(id);
    if (doubt) return refusal(() => tell(doubt));
    const cards = this.#inSight();
    if (!cards) return refusal(() => this.#explain());
    const choice = desk.multiple ? keywordChange(id, isTyped, this.keywordsOf(cards), desk) : id;
    const stays = desk.multiple && id !== desk.none && this.bench.rows.mode !== "naming";
    const decisions = cards.map((card) => ({ card, desk, choice }));
    return this.#begin(decisions, stays ? [] : cards, this.#fieldAfter(desk));
  }

  /**
   * Makes what is shown the user's own, in every field, and likewise leaves the saving.
   * @returns {Held}
   */
  holdConfirmation() {
    const { desk, desks } = this.bench;
    const cards = this.#inSight(hasRead);
    if (!cards) return refusal(() => this.#explain());
    // After changing keywords, this key means "that is all of them".
    const own = answerOn(cards[0], desk);
    const next = this.#fieldAfter(desk);
    const isPartial = next && desk.multiple && isLabelled(own, desk) && !isAnswered(own, desk);
    const decisions = confirmations(cards, isPartial ? [desk] : desks);
    if (!decisions.length)
      return refusal(() => tell("There is no label to confirm. Choose a class."));
    const blank = desks.find((other) => {
      const answer = answerOn(cards[0], other);
      return !isAnswered(answer, other) && confirmation(answer, other) === null;
    });
    return this.#begin(decisions, cards, isPartial ? next : blank);
  }

  /** Sets pictures aside, but never one that has the user's label. */
  skip() {
    const { desk } = this.bench;
    const cards = this.#inSight((card, time) => isMissing(card) || hasSeen(card.image, time));
    if (!cards) return this.#explain();
    const open = cards.filter((card) => !isLabelled(answerOn(card, desk), desk));
    const decisions = open.map((card) => ({ card, desk, choice: desk.skipped ?? null }));
    this.#begin(decisions, cards, this.#fieldAfter(desk)).save();
    const kept = cards.length - open.length;
    if (kept) tell(`Skip leaves your own labels as they are: ${counted(kept, "picture")}.`);
  }

  /**
   * The tick on a card confirms it, or takes the user's decision back.
   * @param {Card} card
   */
  tick(card) {
    const { desks, grid } = this.bench;
    const open = confirmations([card], desks).filter(
      ({ desk }) => !isAnswered(answerOn(card, desk), desk),
    );
    const answered = desks.filter((desk) => isAnswered(answerOn(card, desk), desk));
    const decisions = open.length ? open : answered.map((desk) => ({ card, desk, choice: null }));
    if (this.#click(card, decisions)) grid.select(grid.selected.filter((own) => own !== card));
  }

  /** @type {(card: Card, desk: Desk, id: ClassId, has: boolean) => void} */
  setKeyword(card, desk, id, has) {
    const choice = { has: has ? [id] : [], lacks: has ? [] : [id], isWhole: false };
    this.#click(card, [{ card, desk, choice }]);
  }

  /** Selects what is on the screen, but none of the user's labels. */
  selectShown() {
    const { desk, grid, rows } = this.bench;
    const shown = rows.confined(grid.cards.filter(({ image }) => isInWindow(image)));
    const open = shown.filter((card) => {
      const answer = answerOn(card, desk);
      return !card.isLeftOut && !(isLabelled(answer, desk) && isAnswered(answer, desk));
    });
    grid.select(open);
    if (!open.length) tell("Your own labels are not selected all at once. Click those to change.");
  }

  /**
   * For a wall: the cards on the screen that were not clicked. Null, with a word on why, until
   * they may all be taken for right.
   */
  lookedAt() {
    const { grid, picker, scroller } = this.bench;
    const shown = grid.cards.filter((card) => isOnScreen(card) && !isMissing(card));
    if (picker.typed) tell(notGiven(picker.typed));
    else if (isLoading(scroller) || !shown.every((card) => hasRead(card, LOOK))) tell(TOO_SOON);
    else return shown.filter((card) => !card.isSelected && !card.unsaved.length);
    return null;
  }

  /**
   * Accepts the guesses on the screen, but not one that was clicked or has a name typed for it.
   * The next that await the user then come into view. Resolves to whether none is left.
   */
  async acceptShown() {
    if (this.#isAccepting) return false;
    this.#isAccepting = true;
    try {
      return await this.#accept();
    } finally {
      this.#isAccepting = false;
    }
  }

  async #accept() {
    const { desks, grid, picker, scroller } = this.bench;
    /** @param {Card} card */
    const waiting = (card) => fieldsToAccept(card, desks);
    const offered = () => grid.cards.filter((card) => waiting(card).length && !isMissing(card));
    if (isLoading(scroller)) return declined("Nothing was accepted: other pictures are coming.");
    if (grid.isSpent) grid.select([]);

    const { cards } = grid;
    const doubted = new Set([...grid.selected, ...(picker.typed ? this.aimedAt : [])]);
    const shown = offered().filter((card) => !doubted.has(card) && isOnScreen(card));
    const read = shown.filter((card) => hasRead(card, LOOK));
    const decisions = read.flatMap((card) => confirmations([card], waiting(card)));
    const saved = this.#begin(decisions, []).save();
    await Promise.allSettled(this.#saves);
    if ((await saved) === false || cards !== grid.cards) return false;

    if (picker.typed) return declined(notGiven(picker.typed));
    if (read.length < shown.length) return declined(read.length ? SOME_TOO_SOON : TOO_SOON);
    const clicked = grid.selected.filter((c) => !desks.every((d) => isAnswered(answerOn(c, d), d)));
    if (clicked.length) {
      if (!clicked.some(isOnScreen)) grid.goTo(clicked[0]);
      return declined("Those that you clicked still need a class.");
    }
    const left = offered();
    const { top } = scroller.getBoundingClientRect();
    const next =
      left.find(({ element }) => element.getBoundingClientRect().bottom > top) ?? left[0];
    grid.select([]);
    next?.element.scrollIntoView({ block: "start" });
    grid.goTo(next, { scroll: false });
    if (next && !isOnScreen(next)) tell(TOO_TALL);
    return !next;
  }

  /**
   * The cards that are aimed at, or null unless the user has seen them all.
   * @param {(card: Card, milliseconds: number) => boolean} isSeen
   */
  #inSight(isSeen = (card, time) => hasSeen(card.image, time)) {
    const { viewer, scroller } = this.bench;
    const aimed = this.aimedAt;
    if (isLoading(scroller)) return null;
    if (viewer.isOpen) return hasSeen(viewer.image, GLANCE) ? aimed : null;
    const cards = aimed.filter((card) => isSeen(card, GLANCE));
    const isWhole = aimed.every((card) => cards.includes(card) || isMissing(card));
    return cards.length && isWhole ? cards : null;
  }

  /**
   * Why this may not be meant as a new class. A name from another field is queried only once.
   * @param {string} name
   */
  #doubtAbout(name) {
    const { desk, desks } = this.bench;
    if (!desk.multiple && SEMICOLON.test(name)) {
      return "A picture has one class here, so its name cannot hold “;”.";
    }
    const home = desks.find((own) => own.classes().some((c) => loose(c.label) === loose(name)));
    if (!home || name === this.#queried) return "";
    this.#queried = name;
    const ways = `${KEYS.field} change the field, and Enter adds it to “${desk.title}”.`;
    return `“${name}” belongs to “${home.title}”. ${ways}`;
  }

  #explain() {
    const { grid, viewer } = this.bench;
    const cards = this.aimedAt;
    if (viewer.isOpen || cards.every(isOnScreen)) {
      const isBroken = cards.some(isMissing);
      tell(isBroken ? "That picture cannot be shown, so it takes no label." : TOO_SOON);
      return;
    }
    const first = grid.cards.find(isOnScreen);
    // After scrolling with nothing selected, the user wants to stay where they are.
    if (first && !cards[0].isSelected && !isInWindow(cards[0].image)) grid.goTo(first);
    else grid.goTo(cards.find((card) => !isOnScreen(card)));
    tell(isOnScreen(grid.current) ? "Nothing was labelled: that was out of sight." : TOO_TALL);
  }

  /** @type {(card: Card, decisions: Decision[]) => boolean} */
  #click(card, decisions) {
    const isSeen = hasRead(card, GLANCE);
    this.bench.grid.goTo(card, { scroll: !isSeen });
    if (isSeen) this.#begin(decisions, []).save();
    else tell("Nothing was labelled: look at the whole card first.");
    return isSeen;
  }

  /** @param {Desk} desk */
  #fieldAfter(desk) {
    const { desks } = this.bench;
    return desks.at(desks.indexOf(desk) + 1);
  }

  /**
   * Shows the decisions and moves on from the cards `done`, so that the next key is for what
   * comes next: the picture's field `next`, or without one, the next picture.
   * @type {(decisions: Decision[], done: Card[], next?: Desk) => Held}
   */
  #begin(decisions, done, next) {
    const { bench } = this;
    const ids = decisions.map(({ card }) => card.picture.id);
    const wasLast = bench.viewer.isOpen && done.length && !next && !bench.grid.neighbour(1);
    const goBack = this.#remember();
    const withdraw = () => {
      for (const own of decisions) own.card.unsaved = own.card.unsaved.filter((d) => d !== own);
      bench.repaint(ids);
    };
    for (const decision of decisions) decision.card.unsaved.push(decision);
    bench.repaint(ids);
    if (done.length) this.#moveOn(done, next);
    else if (decisions.some(({ card }) => card.isSelected)) bench.grid.isSpent = true;
    /** @type {Step[]} */
    let steps = [];
    return {
      cancel() {
        for (const step of steps.toReversed()) step.takeBack?.();
        withdraw();
        goBack();
        const seen = bench.viewer.isOpen ? [bench.viewer] : decisions.map(({ card }) => card);
        for (const { image } of seen) recall(image);
      },
      save: () => {
        steps = this.#send(decisions);
        const saving = Promise.all(steps).finally(withdraw);
        const saved = saving.then(
          () => true,
          () => false,
        );
        this.#saves.add(saved);
        // A failure is left unhandled here, which is how the page comes to show it.
        saving.finally(() => this.#saves.delete(saved));
        if (wasLast) bench.viewer.close();
        if (done.length) bench.onMovedOn?.(done);
        return saved;
      },
    };
  }

  /** @param {Decision[]} decisions */
  #send(decisions) {
    const { decideAll } = this.bench;
    if (!decisions.length) return [];
    const [{ desk, choice }] = decisions;
    if (desk.skip && choice === desk.skipped) {
      return [desk.skip(decisions.map(({ card }) => card.picture))];
    }
    /** @type {[Desk, [Picture, Choice][]][]} */
    const steps = [...Map.groupBy(decisions, (own) => own.desk)].map(([own, some]) => [
      own,
      some.map(({ card, choice }) => [card.picture, choice]),
    ]);
    if (decideAll && steps.length > 1) return [decideAll(steps)];
    return steps.map(([own, pairs]) => own.decide(pairs));
  }

  /** @type {(done: Card[], next?: Desk) => void} */
  #moveOn(done, next) {
    const { bench } = this;
    const { grid, rows, viewer } = bench;
    if (viewer.isOpen || !done[0].isSelected) {
      bench.activate(next ?? bench.desks[0]);
      if (next) return;
      grid.select(grid.selected.filter((card) => card !== done[0]));
      if (viewer.isOpen) return viewer.move(1);
      // The one after it comes into sight too, so that it has been seen when its turn comes.
      grid.neighbour(2)?.element.scrollIntoView({ block: "nearest" });
      return grid.goTo(grid.neighbour(1));
    }
    const hidden = grid.selected.filter((card) => !done.includes(card) && !isMissing(card));
    grid.select(hidden);
    if (hidden.length && rows.mode === "naming") {
      grid.goTo(hidden[0]);
      tell("The rest of that row was out of sight. Name it too.");
    } else if (!rows.goOn()) {
      grid.goTo(grid.neighbour(1, done.at(-1)), { scroll: false });
      const count = counted(hidden.length, "selected picture is", "selected pictures are");
      if (hidden.length) tell(`${count} out of sight, and got no label.`);
    }
  }

  /** Returns a function that puts the workbench back as it is now. */
  #remember() {
    const { bench } = this;
    const { desk, grid, rows, scroller, viewer } = bench;
    const [{ current, selected }, { place, mode }, { scrollTop }] = [grid, rows, scroller];
    return () => {
      Object.assign(rows, { place, mode });
      bench.activate(desk);
      grid.select(selected);
      grid.goTo(current, { scroll: false });
      scroller.scrollTop = scrollTop;
      if (viewer.isOpen) viewer.move(0);
    };
  }
}

const TOO_SOON = "Nothing was labelled: that has only just come into sight.";
const TOO_TALL =
  "A whole card does not fit this window. Press Enter to enlarge it, and go on there.";
const SOME_TOO_SOON = "Those that have only just come into sight were left out.";

/** @param {string} name */
const notGiven = (name) => `“${name}” is not given yet. Press Enter to give it, or Esc to drop it.`;

/** @param {string} why */
function declined(why) {
  tell(why);
  return false;
}

/** @type {(explain: () => void) => Held} */
const refusal = (explain) => ({
  cancel() {},
  save() {
    explain();
    return false;
  },
});

/** @type {(cards: Card[], desks: Desk[]) => Decision[]} */
const confirmations = (cards, desks) =>
  cards
    .flatMap((card) =>
      desks.map((desk) => ({ card, desk, choice: confirmation(answerOn(card, desk), desk) })),
    )
    .filter(({ choice }) => choice !== null);
