// The page for keywords. On other pages, the user's work on a picture is just a label.
import { changed, NO_KEYWORDS, openGuesses } from "../components/answers.js";
import { data } from "../components/embedded.js";
import { classOf, guessOf } from "../components/picture.js";

/** @import { ClassId, KeywordChange, Picture } from "../components/types.js" */

/** @typedef {KeywordChange & {offered?: ClassId[]}} Work With the typed keywords of its time. */

/** @type {boolean} */
export const isMultiple = data.multiple;

const predicted = new Set(data.classes.map((/** @type {[string]} */ [label]) => label));

/**
 * The keywords that the user has added to the page.
 * @type {(all: Map<string, Work>) => ClassId[]}
 */
export const typedKeywords = (all) =>
  [...new Set([...all.values()].flatMap(namesIn))].filter((id) => !predicted.has(id));

/**
 * Those of the page that no answer has. A table would otherwise say nothing of them.
 * @type {(all: Map<string, Work>) => ClassId[]}
 */
export function unusedKeywords(all) {
  const used = new Set([...all.values()].flatMap(namesIn));
  return [...predicted].filter((id) => !used.has(id) && id !== data.none);
}

/**
 * The work on a picture after a change.
 * @type {(work: Work | undefined, change: KeywordChange | null, typed: ClassId[]) => Work | null}
 */
export function afterChange(work, change, typed) {
  const { has, lacks, isWhole } = changed({ ...NO_KEYWORDS, ...work }, change);
  const offered = change?.isWhole ? typed : work?.offered;
  return isWhole || has.length + lacks.length ? { has, lacks, isWhole, offered } : null;
}

/**
 * Those that were typed only after this picture was confirmed, so that it may have them too.
 * @type {(work: Work, typed: ClassId[]) => ClassId[]}
 */
export const notAsked = ({ has, lacks, offered = [] }, typed) =>
  typed.filter((id) => ![...has, ...lacks, ...offered].includes(id));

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
