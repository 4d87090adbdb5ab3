// The shapes that the components share. Nothing here runs.

/** @typedef {number | string} ClassId A class's id, or the name of one that is to be added. */

/**
 * @typedef {object} Keywords
 * @property {ClassId[]} has What the user said that it has.
 * @property {ClassId[]} lacks What the user said that it has not.
 * @property {ClassId[]} guessed What the model gives it.
 * @property {boolean} isWhole Whether the user has answered for every keyword.
 */

/** @typedef {Omit<Keywords, "guessed">} KeywordChange Unless whole, it leaves the rest alone. */

/** @typedef {ClassId | KeywordChange | null} Choice Null takes a decision back. */

/**
 * What is known of a picture in one field.
 * @typedef {object} Answer
 * @property {string} state
 * @property {[ClassId, number][]} guesses
 * @property {ClassId | null} mine
 * @property {ClassId | null} [looks_like]
 * @property {string} [objection]
 * @property {Keywords} [keywords]
 */

/**
 * With several fields it has an answer for each, and otherwise it is its own.
 * @typedef {Answer & {id: number | string, path: string, source: string,
 *   fields?: Record<string, Answer>}} Picture
 */

/**
 * Where the decisions about one field are kept. The app and the review page each supply theirs.
 * @typedef {object} Desk
 * @property {() => {id: ClassId, label: string}[]} classes In an order that stays.
 * @property {(id: ClassId) => string} nameOf
 * @property {ClassId} none
 * @property {(pairs: [Picture, Choice][]) => Step} decide Saves them as one step.
 * @property {(pictures: Picture[]) => Step} [skip]
 * @property {ClassId} [skipped]
 * @property {boolean} [multiple] Whether a picture has any number of keywords.
 * @property {number | string} [field]
 * @property {string} [title]
 */

/**
 * @typedef {object} Card
 * @property {Picture} picture
 * @property {HTMLElement} element
 * @property {HTMLImageElement} image
 * @property {HTMLElement} words
 * @property {boolean} isSelected
 * @property {boolean} isLeftOut Of its group, by a click.
 * @property {{desk: Desk, choice: Choice}[]} unsaved
 * @property {() => void} paint
 */

/**
 * @typedef {object} Grid
 * @property {Card[]} cards
 * @property {Card[]} selected
 * @property {Card} current
 * @property {boolean} isSpent Whether the next click starts a new selection.
 * @property {(cards: Card[]) => void} select
 * @property {(card?: Card, how?: {scroll: boolean}) => void} goTo
 * @property {(steps: number, card?: Card) => Card | undefined} neighbour
 */

/** @typedef {object & {takeBack?: () => unknown}} Step It may be awaited, and undone while it is the latest. */

/** @typedef {{save: () => unknown, cancel: () => void}} Held A decision that is shown before it is saved. */

export {};
