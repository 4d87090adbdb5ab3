// The page's pictures and classes, as the user's work leaves them. A class's id is its label.
import { NO_KEYWORDS } from "../components/answers.js";
import { data } from "../components/embedded.js";
import { byName } from "../components/format.js";
import { work } from "./decisions.js";
import { guessedLabels, isAnswer, isChecked, isMultiple, namesIn, shownLabels } from "./keywords.js";

export const isSample = data.kind === "sample";
export const isSearch = data.kind === "search";
export const pictures = data.pictures.map((given) => ({ ...given, given, mine: null }));

const added = new Set(); // in the order of their first use, so that their numbers stay

const called = (label) => work.name ?? label;

export function catchUp() {
  for (const picture of pictures) {
    const { id, guesses, guessed, state } = picture.given;
    const own = work.labels.get(id);
    picture.mine = isMultiple ? null : (own ?? null);
    // Seeing the guess first would sway the answer.
    const isHidden = isSample && !isAnswer(own);
    if (isMultiple) picture.keywords = { ...NO_KEYWORDS, ...own, guessed: isHidden ? [] : guessed };
    picture.guesses = isHidden ? [] : guesses.map(([label, share]) => [called(label), share]);
    picture.state = isHidden ? "checking" : state;
  }
}

export const isCorrected = (picture) =>
  isChecked(picture) &&
  picture.state !== "unlabelled" &&
  JSON.stringify(shownLabels(picture).toSorted()) !== JSON.stringify(guessedLabels(picture).toSorted());

export const bySureness = (a, b) => (b.guesses[0]?.[1] ?? 0) - (a.guesses[0]?.[1] ?? 0);

/** Of all the rows, not only those on the page. The user's own classes come last. */
export function classCounts() {
  const predicted = data.classes.map(([label, count]) => [called(label), count]);
  const counts = new Map(predicted.sort(([a], [b]) => byName(a, b)));
  const add = (label, count) => label !== null && counts.set(label, (counts.get(label) ?? 0) + count);
  const used = new Set([...work.labels.values()].flatMap(namesIn));
  for (const label of used) added.add(label);
  for (const label of added) if (used.has(label)) add(label, 0);
  for (const picture of pictures.filter(({ id }) => work.labels.has(id))) {
    for (const label of guessedLabels(picture)) add(label, -1);
    for (const label of shownLabels(picture)) add(label, 1);
  }
  return counts;
}

/** The user's own pictures of a class, then the model's surest. */
export function examplesOf(label, besides) {
  return pictures
    .filter((other) => other !== besides && shownLabels(other).includes(label))
    .filter((other) => isChecked(other) || ["sure", "known"].includes(other.state))
    .sort((a, b) => isChecked(b) - isChecked(a) || bySureness(a, b))
    .slice(0, data.examples);
}
