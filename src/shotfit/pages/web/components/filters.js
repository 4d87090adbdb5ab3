import { button, make, named } from "./dom.js";
import { number } from "./format.js";

export const STATE_NAMES = {
  mine: "Yours",
  assured: "Assured",
  sure: "Sure",
  unsure: "Unsure",
  "like none": "Like no class",
  checking: "In the check",
  known: "Known",
  unlabelled: "No label",
  skipped: "Set aside",
  unreadable: "Unreadable",
};

/** A titled list of which one is chosen. Its buttons outlive a change of their counts. */
export class Filter {
  #buttons = new Map();

  constructor(id, title, choose) {
    this.choose = choose;
    this.list = make("div.filters", { id });
    this.element = make("section", { ariaLabel: title }, make("h2", {}, title), this.list);
  }

  /** `options` are [value, name, count]. */
  paint(options, chosen) {
    const buttons = options.map(([value, name, count]) => {
      const own = this.#buttons.get(value) ?? this.#add(value);
      own.ariaPressed = value === chosen;
      own.firstChild.textContent = own.firstChild.title = name;
      own.lastChild.textContent = count === undefined ? "" : number(count);
      return own;
    });
    const now = [...this.list.children];
    if (now.length !== buttons.length || now.some((own, place) => own !== buttons[place])) {
      this.list.replaceChildren(...buttons);
    }
  }

  #add(value) {
    const own = button(".filter", () => this.choose(value), named(""), make("span.count"));
    this.#buttons.set(value, own);
    return own;
  }
}
