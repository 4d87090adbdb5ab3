// Browse's filters by class: a list for each field, and all of them apply together.
import { make, named, refill } from "../../components/dom.js";
import { Filter } from "../../components/filters.js";
import { byName } from "../../components/format.js";
import { levelsOf } from "../../components/hierarchy.js";
import { fieldWith, hasSeveralFields, nouns, now, stateNames } from "../fields.js";

/** @import { Field } from "../fields.js" */

/**
 * @typedef {object} Option
 * @property {string} key It stays the same when a class is renamed.
 * @property {string[]} levels
 * @property {number[]} ids A picture must have one of these.
 * @property {number} [count]
 */

/** @typedef {Record<number, number>} Counts The pictures of each class. */

/** @type {(a: Option, b: Option) => number} */
function inTreeOrder({ levels: a }, { levels: b }) {
  const differing = a.findIndex((level, depth) => depth < b.length && level !== b[depth]);
  return differing < 0 ? a.length - b.length : byName(a[differing], b[differing]);
}

/**
 * Each level of a hierarchy stands for all the keywords under it, even if it is none itself.
 * @param {Field} field
 * @param {Counts} [counts] In place of those of the whole archive.
 */
function optionsOf(field, counts) {
  /** @type {(id: number, inAll?: number) => number | undefined} */
  const countOf = (id, inAll) => (counts ? (counts[id] ?? 0) : inAll);
  /** @type {Map<string, Option>} */
  const options = new Map();
  for (const { id, label, pictures } of field.classes) {
    const levels = field.multiple ? levelsOf(label) : [label];
    for (const depth of levels.keys()) {
      const path = levels.slice(0, depth + 1);
      const key = `${path.join("|")}|`;
      const own = options.get(key) ?? { key, levels: path, ids: [] };
      own.ids.push(id);
      if (path.length === levels.length) {
        Object.assign(own, { key: String(id), count: countOf(id, pictures) });
      }
      options.set(key, own);
    }
  }
  const sorted = [...options.values()].sort(inTreeOrder);
  const count = countOf(0, field.none_of_these);
  const none = { key: "0", levels: [stateNames(field).none], ids: [0], count };
  return field.none_of_these ? [...sorted, none] : sorted;
}

export class ClassFilters {
  element = make("div.class-filters");
  /** @type {Map<number, {filter: Filter, fold: HTMLDetailsElement, summary: HTMLElement}>} */
  #lists = new Map();

  /**
   * @param {Record<number, string | null>} chosen The key of each field's option.
   * @param {() => void} onchange
   */
  constructor(chosen, onchange) {
    this.chosen = chosen;
    this.onchange = onchange;
  }

  /** For each field that has a choice, the classes of which a picture must have one. */
  get having() {
    const choices = now().fields.map((field) => ({ field, ids: this.#option(field)?.ids }));
    return Object.fromEntries(choices.flatMap(({ field, ids }) => (ids ? [[field.id, ids]] : [])));
  }

  /** @param {Record<number, Counts>} [counts] For each field, under the other filters. */
  paint(counts) {
    for (const [id, { fold }] of this.#lists) fold.hidden = !fieldWith(id);
    this.element.classList.toggle("folding", hasSeveralFields());
    for (const field of now().fields) {
      const { filter, fold, summary } = this.#lists.get(field.id) ?? this.#add(field);
      const [options, chosen] = [optionsOf(field, counts?.[field.id]), this.#option(field)];
      const rows = options.map(({ key, levels, count }) => [key, levels.at(-1), count]);
      filter.paint([[null, `All ${nouns(field).many}`], ...rows], chosen?.key ?? null);
      for (const [place, { levels }] of options.entries()) {
        filter.list.children[place + 1].style.setProperty("--depth", levels.length - 1);
      }
      const title = hasSeveralFields() ? field.name : nouns(field).title;
      filter.element.ariaLabel = filter.element.firstChild.textContent = title;
      const choice = chosen?.levels.at(-1);
      refill(summary, [title, choice], () => [named(title), choice && make("b.label", {}, choice)]);
      fold.open ||= !hasSeveralFields();
    }
  }

  /** @param {Field} field */
  #option(field) {
    return optionsOf(field).find(({ key }) => key === this.chosen[field.id]);
  }

  /** @param {Field} field */
  #add({ id }) {
    /** @param {string | null} key */
    const choose = (key) => {
      this.chosen[id] = key;
      this.onchange();
    };
    const filter = new Filter(id === now().field.id ? "classes" : `classes-${id}`, "", choose);
    // One is open at a time, so that a long list does not bury the other fields.
    const summary = make("summary");
    const fold = make("details", { name: "field" }, summary, filter.element);
    this.#lists.set(id, { filter, fold, summary });
    this.element.append(fold);
    return { filter, fold, summary };
  }
}
