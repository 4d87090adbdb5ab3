// `ask`, as typed scripts see it.
import { ask as untyped } from "./dialog.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {unknown[]} body
 * @property {string} [verb]
 * @property {() => unknown} [act]
 * @property {boolean} [isRisky]
 * @property {string} [dismiss]
 */

export const ask = /** @type {(question: Question) => ReturnType<typeof untyped>} */ (untyped);
