// The page for keywords. The user's work on a picture is then { has, lacks, isWhole }, where on
// other pages it is a label.
import { changed, NO_KEYWORDS, openGuesses } from "../components/answers.js";
import { data } from "../components/embedded.js";
import { classOf, guessOf } from "../components/picture.js";

/** @import { ClassId, KeywordChange, Picture } from "../components/types.js" */

/** @type {boolean} */
export const isMultiple = data.multiple;

/**
 * The work on a picture after a change.
 * @type {(work: KeywordChange | undefined, change: KeywordChange | null) => KeywordChange | null}
 */
export function afterChange(work, change) {
  const { has, lacks, isWhole } = changed({ ...NO_KEYWORDS, ...work }, change);
  return isWhole || has.length + lacks.length ? { has, lacks, isWhole } : null;
}

/**
 * Whether the work is an answer, and so goes into the download. Until a picture's keywords are
 * confirmed, some of them are still guesses.
 * @type {(work?: string | KeywordChange) => boolean}
 */
export const isAnswer = (work) => typeof work === "string" || Boolean(work?.isWhole);

/** @type {(work: string | KeywordChange) => ClassId[]} */
export const namesIn = (work) => (typeof work === "string" ? [work] : work.has);

/** @type {(picture: Picture) => boolean} */
export const isChecked = ({ mine, keywords }) => (keywords ? keywords.isWhole : mine !== null);

/** @type {(picture: Picture) => ClassId[]} */
export const guessedLabels = (picture) =>
  picture.keywords?.guessed ?? [guessOf(picture)].filter((label) => label !== null);

/** @type {(picture: Picture) => ClassId[]} */
export function shownLabels(picture) {
  const { keywords } = picture;
  if (keywords) return [...keywords.has, ...openGuesses(keywords)];
  return [classOf(picture)].filter((label) => label !== null);
}
