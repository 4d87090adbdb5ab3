// The project's fields as the page knows them, and the header's switch between them.
import { button, make, named, refill } from "../components/dom.js";
import { STATE_NAMES } from "../components/filters.js";
import { number } from "../components/format.js";
import { tell } from "../components/toast.js";
import { showField, store } from "./store.js";

/**
 * @typedef {object} Class A class or a keyword.
 * @property {number} id
 * @property {string} label
 * @property {number} pictures Those that have it, by the user's word or the model's.
 * @property {number} unasked The user's pictures that were labelled before this keyword was added.
 */

/**
 * A field's part of the overview, from app/overview.py.
 * @typedef {object} Field
 * @property {number} id
 * @property {string} name
 * @property {boolean} multiple Whether a picture has any number of keywords.
 * @property {Class[]} classes
 * @property {number} pictures
 * @property {number} [none_of_these]
 * @property {{mine: number, none_of_these: number, left: number}} [counts] Once it has a model.
 */

/** @returns {{field: Field, fields: Field[]}} */
export const now = () => /** @type {never} */ (store.now);

/** @param {number} id */
export const fieldWith = (id) => now().fields.find((own) => own.id === id);

export const hasSeveralFields = () => now().fields.length > 1;

/** What one of the field's answers is called, and several, and those as a title. */
export const nouns = ({ multiple } = now().field) =>
  multiple
    ? { one: "keyword", many: "keywords", title: "Keywords" }
    : { one: "class", many: "classes", title: "Classes" };

/** @returns {Record<string, string>} */
export function stateNames({ multiple } = now().field) {
  const { mine, ...rest } = STATE_NAMES;
  return { mine, none: multiple ? "No keywords" : "None of these", ...rest };
}

/** Whether the address is of a view that shows every field. */
export const isOfAllFields = () =>
  hasSeveralFields() && /^#(finish|teach\?way=all)/.test(location.hash);

/** @param {number} id */
function goToField(id) {
  // The address may name a class, or a way to teach, that the other field does not have.
  const [view] = location.hash.split("?");
  history.replaceState(null, "", view === "#finish" || !view ? "#teach" : view);
  showField(id);
}

/** @param {number} steps */
function stepThroughFields(steps) {
  const { field, fields } = now();
  const next = fields.at((fields.indexOf(field) + steps) % fields.length) ?? field;
  goToField(next.id);
  tell(`Now in “${next.name}”.`);
}

export const fieldKeys = () =>
  store.now && hasSeveralFields() && !isOfAllFields()
    ? { "mod+arrowup": () => stepThroughFields(-1), "mod+arrowdown": () => stepThroughFields(1) }
    : {};

/** @param {Field} field */
const shareDone = ({ counts, pictures }) => (counts && pictures ? 1 - counts.left / pictures : 0);

/** @param {HTMLElement} element */
export function paintFieldSwitch(element) {
  const { field, fields } = now();
  element.hidden = !hasSeveralFields();
  // The buttons outlive a change of their counts, so that a click on one is not lost.
  refill(
    element,
    fields.map(({ id, name }) => [id, name]),
    () => fields.map(({ id, name }) => button("", () => goToField(id), named(name), make("i"))),
  );
  for (const [place, tab] of [...element.querySelectorAll("button")].entries()) {
    const own = fields[place];
    tab.ariaPressed = String(own === field && !isOfAllFields());
    tab.style.setProperty("--share", String(shareDone(own)));
    tab.title = own.counts ? `${number(own.counts.left)} still to do` : "";
  }
}
