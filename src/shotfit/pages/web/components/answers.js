// What a card says in one field, whether that has one class a picture or any number of keywords.
import { loose, tidy } from "./format.js";
import { classOf, isDecided, isDoubted, isOffered } from "./picture.js";

/** @import { Answer, Card, Choice, ClassId, Desk, KeywordChange, Keywords } from "./types.js" */

/** @type {Keywords} */
export const NO_KEYWORDS = { has: [], lacks: [], guessed: [], isWhole: false };

/** @type {(ids: ClassId[], others: ClassId[]) => ClassId[]} */
const without = (ids, others) => ids.filter((id) => !others.includes(id));

/** @type {(keywords: Keywords, change: KeywordChange | null) => Keywords} */
export function changed(keywords, change) {
  if (change === null) return { ...NO_KEYWORDS, guessed: keywords.guessed };
  if (change.isWhole) return { ...keywords, ...change };
  const named = [...change.has, ...change.lacks];
  const has = [...without(keywords.has, named), ...change.has];
  return { ...keywords, has, lacks: [...without(keywords.lacks, named), ...change.lacks] };
}

/** @type {(answer: Answer, choice: Choice, desk: Desk) => Answer} */
function decided(answer, choice, desk) {
  if (choice !== null && typeof choice !== "object") {
    return { ...answer, mine: choice, looks_like: null };
  }
  const keywords = desk.multiple ? changed(answer.keywords ?? NO_KEYWORDS, choice) : undefined;
  return { ...answer, mine: null, looks_like: null, keywords };
}

/**
 * With the decisions that are still being saved, so that the next one builds on them.
 * @type {(card: Card, desk: Desk) => Answer}
 */
export const answerOn = ({ picture, unsaved }, desk) =>
  unsaved
    .filter((decision) => decision.desk === desk)
    .reduce(
      (answer, { choice }) => decided(answer, choice, desk),
      picture.fields?.[desk.field ?? ""] ?? picture,
    );

/**
 * The guessed keywords that the user has said nothing about.
 * @type {(keywords: Keywords) => ClassId[]}
 */
export const openGuesses = ({ has, lacks, guessed, isWhole }) =>
  isWhole ? [] : without(guessed, [...has, ...lacks]);

/** @type {(answer: Answer, desk: Desk) => boolean} */
export const isSkipped = ({ mine }, desk) => mine !== null && mine === desk.skipped;

/**
 * Whether the user has given it a label, or said anything of its keywords.
 * @type {(answer: Answer, desk: Desk) => boolean}
 */
export function isLabelled(answer, desk) {
  if (!desk.multiple) return answer.mine !== null && !isSkipped(answer, desk);
  const { has, lacks, isWhole } = answer.keywords ?? NO_KEYWORDS;
  return isWhole || has.length + lacks.length > 0;
}

/**
 * Whether the user has done with it.
 * @type {(answer: Answer, desk: Desk) => boolean}
 */
export function isAnswered(answer, desk) {
  if (!desk.multiple) return isDecided(answer);
  return (Boolean(answer.keywords?.isWhole) && !isDoubted(answer)) || isSkipped(answer, desk);
}

/**
 * The choice that makes what the card shows the user's own, or null if it shows nothing.
 * @type {(answer: Answer, desk: Desk) => Choice}
 */
export function confirmation(answer, desk) {
  if (isSkipped(answer, desk)) return null;
  if (!desk.multiple) return classOf(answer);
  if (!isLabelled(answer, desk) && ["checking", "unlabelled"].includes(answer.state)) return null;
  const keywords = answer.keywords ?? NO_KEYWORDS;
  return { has: [...keywords.has, ...openGuesses(keywords)], lacks: [], isWhole: true };
}

/**
 * Whether it has a guess to be accepted along with others. An answer to a check never is.
 * @type {(answer: Answer, desk: Desk) => boolean}
 */
function awaitsAccepting(answer, desk) {
  if (!desk.multiple) return isOffered(answer);
  const isOpen = !isAnswered(answer, desk) && answer.state !== "checking";
  return isOpen && confirmation(answer, desk) !== null;
}

/**
 * A picture that is shown for one field's sake stays assured in another, or that promise would fall.
 * @type {(card: Card, desks: Desk[]) => Desk[]}
 */
export const fieldsToAccept = (card, desks) =>
  desks.filter((desk) => {
    const answer = answerOn(card, desk);
    return awaitsAccepting(answer, desk) && (desks.length === 1 || answer.state !== "assured");
  });

/** @type {(id: ClassId, desk: Desk) => string} */
export const nameIn = (id, desk) => (typeof id === "string" ? id : desk.nameOf(id));

/** A Chinese or Japanese keyboard types the second. */
export const SEMICOLON = /[;\uff1b]/;

/**
 * What choosing a keyword does to pictures. One that was typed is given, as is each of "a; b".
 * A number or a button takes the keyword off, if the user has given it to them all.
 * @type {(id: ClassId, isTyped: boolean, current: Keywords[], desk: Desk) => KeywordChange}
 */
export function keywordChange(id, isTyped, current, desk) {
  if (id === desk.none) return { has: [], lacks: [], isWhole: true };
  if (!isTyped && current.every(({ has }) => has.includes(id))) {
    return { has: [], lacks: [id], isWhole: false };
  }
  const classes = desk.classes();
  /** @param {string} name */
  const known = (name) => classes.find(({ label }) => loose(label) === loose(name))?.id ?? name;
  const isName = typeof id === "string" && !classes.some((own) => own.id === id);
  const has = isName ? id.split(SEMICOLON).map(tidy).filter(Boolean).map(known) : [id];
  return { has: [...new Set(has)], lacks: [], isWhole: false };
}

/**
 * How a keyword's button is drawn for these pictures.
 * @type {(id: ClassId, current: Keywords[]) => "given" | "guessed" | ""}
 */
export function markOf(id, current) {
  if (!current.length) return "";
  if (current.every(({ has }) => has.includes(id))) return "given";
  return current.every((own) => [...own.has, ...openGuesses(own)].includes(id)) ? "guessed" : "";
}
