// Which of the pictures are shown, and in what order.
import { make } from "../components/dom.js";
import { data } from "../components/embedded.js";
import { Filter, STATE_NAMES } from "../components/filters.js";
import { byName, number } from "../components/format.js";
import { isChecked, isMultiple, shownLabels } from "./keywords.js";
import { bySureness, classCounts, isSample, isSearch, pictures } from "./pictures.js";

const OWN_ORDER = { search: "Best match first", sample: "As drawn" };

export class Choice {
  state = null;
  label = null;

  constructor(onchange) {
    const choose = (change) => {
      Object.assign(this, change).paint();
      onchange();
    };
    this.states = new Filter("states", "Show", (state) => choose({ state }));
    this.classes = new Filter("classes", isMultiple ? "Keywords" : "Classes", (label) => choose({ label }));
    this.sidebar = make("div.sidebar", {}, this.states.element, !isSample && this.classes.element);
    this.order = make(
      "select",
      { id: "order", ariaLabel: "Order", hidden: isSample, onchange },
      new Option(OWN_ORDER[data.kind] ?? "Most useful first", "given"),
      !isSearch && new Option("Surest first", "surest"),
      !isMultiple && new Option("By class", "class"),
    );
  }

  paint() {
    const told = isSample || isSearch ? [] : Object.entries(data.states);
    const states = [
      [null, "All", data.total],
      ["open", "Not checked yet", pictures.filter((picture) => !isChecked(picture)).length],
      ["mine", "Checked by you", pictures.filter(isChecked).length],
      ...told.map(([state, count]) => [state, STATE_NAMES[state], count]),
    ];
    if (data.unreadable.total) states.push(["unreadable", "Unreadable", data.unreadable.total]);
    this.states.paint(states, this.state);
    const classes = [...classCounts()].map(([label, count]) => [label, label, count]);
    this.classes.paint([[null, "All", data.total], ...classes], this.label);
  }

  sections() {
    const shown = pictures.filter((picture) => this.#admits(picture));
    if (this.order.value === "surest") shown.sort(bySureness);
    if (this.order.value !== "class") return [{ pictures: shown }];
    const counts = classCounts();
    const groups = [...Map.groupBy(shown, (picture) => shownLabels(picture)[0] ?? "No label")];
    return groups
      .sort(([a], [b]) => byName(a, b))
      .map(([label, members]) => {
        const count = make("span.count", {}, number(counts.get(label) ?? members.length));
        return { heading: make("h2", {}, label, " ", count), pictures: members };
      });
  }

  #admits(picture) {
    const states = [null, picture.state, isChecked(picture) ? "mine" : "open"];
    return states.includes(this.state) && [null, ...shownLabels(picture)].includes(this.label);
  }
}
