// The words under a picture: its class or its keywords, in one field or several.
import {
  answerOn,
  isAnswered,
  isLabelled,
  isSkipped,
  NO_KEYWORDS,
  nameIn,
  openGuesses,
} from "./answers.js";
import { button, make, named } from "./dom.js";
import { allLevels, lastLevel } from "./hierarchy.js";
import { classOf, isDoubted, noteOn } from "./picture.js";

/** @import { Answer, Card, ClassId, Desk } from "./types.js" */

/**
 * @typedef {object} Handlers
 * @property {(card: Card, desk: Desk, id: ClassId, has: boolean) => void} setKeyword
 * @property {(card: Card, desk: Desk) => void} goToField
 */

/**
 * The CSS class for an answer.
 * @type {(answer: Answer, desk: Desk) => string}
 */
export function stateOf(answer, desk) {
  if (isSkipped(answer, desk)) return "skipped";
  if (isDoubted(answer)) return "doubted";
  return isAnswered(answer, desk) ? "mine" : answer.state.replace(" ", "-");
}

/** @type {(answer: Answer, desk: Desk) => string} */
export function labelOf(answer, desk) {
  if (!desk.multiple || isSkipped(answer, desk)) {
    const own = classOf(answer);
    return own === null ? "No label" : nameIn(own, desk);
  }
  const keywords = answer.keywords ?? NO_KEYWORDS;
  const names = [...keywords.has, ...openGuesses(keywords)].map((id) =>
    lastLevel(nameIn(id, desk)),
  );
  const isUnknown = !keywords.isWhole && ["checking", "unlabelled"].includes(answer.state);
  return names.join("; ") || (isUnknown ? "No label" : "No keywords");
}

/** @type {(answer: Answer, desk: Desk) => string} */
export function noteOf(answer, desk) {
  if (!desk.multiple || isSkipped(answer, desk)) return noteOn(answer, desk);
  if (isDoubted(answer)) return answer.objection || "File changed";
  if (answer.keywords?.isWhole) return "Yours";
  if (isLabelled(answer, desk)) return "Not confirmed yet";
  /** @type {Record<string, string>} */
  const notes = { sure: "Guessed", unsure: "Guessed, unsure", "like none": "A poor match" };
  return notes[answer.state] ?? noteOn({ ...answer, mine: null }, desk);
}

/**
 * The user's keywords are solid and the guessed ones dashed. A guess that was taken off stays,
 * struck through, so that its neighbour does not slide under the pointer.
 * @type {(card: Card, desk: Desk, handlers: Handlers) => HTMLElement}
 */
function tags(card, desk, { setKeyword }) {
  const answer = answerOn(card, desk);
  const keywords = answer.keywords ?? NO_KEYWORDS;
  const { has, guessed, isWhole } = keywords;
  const ids = [...new Set([...guessed.filter((id) => !isWhole || has.includes(id)), ...has])];
  if (!ids.length || isSkipped(answer, desk)) return named(labelOf(answer, desk));
  const open = openGuesses(keywords);
  const buttons = ids.map((id) => {
    const kind = has.includes(id) ? "given" : open.includes(id) ? "guessed" : "denied";
    const name = nameIn(id, desk);
    const toggle = () => setKeyword(card, desk, id, kind === "denied");
    const tag = button(`.tag.${kind}`, toggle, lastLevel(name));
    const title = `${kind === "denied" ? "Give" : "Take off"} “${allLevels(name)}”`;
    return Object.assign(tag, { title, dir: "auto", tabIndex: -1 });
  });
  return make("span.tags", {}, buttons);
}

/** @type {(card: Card, desks: Desk[], active: Desk, handlers: Handlers) => HTMLElement[]} */
export function caption(card, desks, active, handlers) {
  /** @param {Desk} desk */
  const label = (desk) =>
    desk.multiple ? tags(card, desk, handlers) : named(labelOf(answerOn(card, desk), desk));
  if (desks.length === 1) {
    const note = card.unsaved.length ? "Saving" : noteOf(answerOn(card, active), active);
    return [label(active), make("span.note", { title: note }, note)];
  }
  return desks.map((desk) => {
    const answer = answerOn(card, desk);
    /** @param {MouseEvent} event */
    const onclick = ({ target }) => {
      if (!(target instanceof HTMLButtonElement)) handlers.goToField(card, desk);
    };
    return make(
      `span.line.${stateOf(answer, desk)}${desk === active ? ".active" : ""}`,
      { onclick, title: noteOf(answer, desk) },
      make("span.title", { dir: "auto" }, desk.title),
      label(desk),
    );
  });
}

/**
 * A tab for each field. With a card, each says what that has.
 * @type {(desks: Desk[], active: Desk, choose: (desk: Desk) => void, card?: Card) => HTMLElement[]}
 */
export const fieldTabs = (desks, active, choose, card) =>
  desks.map((desk) => {
    const answer = card && answerOn(card, desk);
    const label = answer && make(`span.said.${stateOf(answer, desk)}`, {}, labelOf(answer, desk));
    const tab = button(".field-tab", () => choose(desk), named(desk.title), label);
    return Object.assign(tab, { ariaPressed: desk === active });
  });
