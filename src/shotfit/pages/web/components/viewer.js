import { answerOn, confirmation, markOf, nameIn } from "./answers.js";
import { fieldTabs, labelOf, noteOf } from "./caption.js";
import { button, fill, kbd, make, named } from "./dom.js";
import { chance, number } from "./format.js";
import { allLevels } from "./hierarchy.js";
import { iconButton } from "./icons.js";
import { KEYS } from "./keys.js";
import { Picker } from "./picker.js";
import { forget, watch } from "./sight.js";
import { showLarge, thumbnail } from "./thumbnail.js";

const MOST_CANDIDATES = 5;

/** The grid's current picture, enlarged, beside its likeliest classes and their examples. */
export class Viewer {
  #candidates = [];

  constructor(bench, choosing) {
    const { desk, grid, labelling } = bench;
    Object.assign(this, { bench, desk, grid, choose: choosing.choose });
    this.picker = new Picker(desk, { ...choosing, leave: () => this.title.focus() });
    this.image = make("img", { alt: "" });
    watch(this.image);
    this.tabs = make("div.field-tabs", { role: "group", ariaLabel: "Fields", hidden: bench.desks.length < 2 });
    this.confirm = button(".confirm", () => labelling.holdConfirmation().save(), "Confirm", kbd(KEYS.confirm));
    this.path = make("code");
    this.title = make("h2", { tabIndex: -1 }, "Which class is it?");
    this.place = make("span.count");
    this.note = make("p.soft");
    this.list = make("div.candidates");
    this.nearest = make("div.nearest");
    const similar = desk.findSimilar && button("", () => this.#findSimilar(), "Find similar");
    this.element = make(
      "dialog.viewer",
      { ariaLabel: "The picture and its likeliest classes" },
      make("figure", {}, this.image, make("figcaption", {}, this.path, similar)),
      make(
        "div.choices",
        {},
        make("div.toolbar", {}, this.title, this.place, this.#tools()),
        this.tabs,
        make("div.scrolls", { tabIndex: 0 }, this.note, this.list, this.nearest),
        this.picker.chips,
        make(
          "div.toolbar",
          {},
          this.picker.form,
          this.confirm,
          this.picker.none,
          desk.skip && button("", () => labelling.skip(), "Skip", kbd(KEYS.skip)),
        ),
      ),
    );
    this.element.onclose = () => grid.goTo(grid.current);
    this.element.onclick = (event) => {
      if (event.target === this.element) this.close();
      else if (this.isOpen && event.detail && !event.target.closest("input, code")) this.picker.focus();
    };
  }

  get isOpen() {
    return this.element.open;
  }

  get keys() {
    return {
      ...this.picker.keys,
      arrowleft: () => this.move(-1),
      arrowright: () => this.move(1),
    };
  }

  open() {
    this.picture = null; // Its examples may have changed since it was last shown.
    this.element.showModal();
    this.move(0);
  }

  close() {
    this.element.close();
  }

  move(steps) {
    this.grid.goTo(this.grid.neighbour(steps));
    this.picker.clear();
    this.picker.focus(this.title);
    this.paint();
  }

  async paint() {
    const { bench, grid } = this;
    const { desk } = bench;
    const { picture } = grid.current;
    const answer = (this.answer = answerOn(grid.current, desk));
    const own = confirmation(answer, desk);
    const ids = [...answer.guesses.slice(0, MOST_CANDIDATES).map(([id]) => id), ...(own?.has ?? [own])];
    this.#candidates = [...new Set(ids)].filter((id) => id !== null);
    this.picker.desk = desk;
    this.picker.paint();
    this.title.textContent = desk.multiple ? "Which keywords fit?" : "Which class is it?";
    this.confirm.disabled = bench.desks.every((each) => confirmation(answerOn(grid.current, each), each) === null);
    fill(this.tabs, fieldTabs(bench.desks, desk, (other) => bench.activate(other), grid.current));
    const note = answer.mine === null ? explanation(answer) : noteOf(answer, desk);
    this.note.textContent = desk.multiple ? `${labelOf(answer, desk)}. ${noteOf(answer, desk)}` : note;
    this.place.textContent = `${number(grid.cards.indexOf(grid.current) + 1)} of ${number(grid.cards.length)}`;
    if (picture !== this.picture) {
      forget(this.image);
      showLarge(this.image, picture);
    }
    if (picture !== this.picture || desk !== this.desk) {
      Object.assign(this, { picture, desk, comparison: desk.compare(picture) });
      this.path.textContent = picture.path;
      this.#paintExamples({ nearest: [], examplesOf: () => [] });
    }
    const comparison = await this.comparison;
    if (picture === this.picture && desk === this.desk) this.#paintExamples(comparison);
  }

  #paintExamples({ nearest, examplesOf }) {
    fill(this.list, this.#candidates.map((id) => this.#candidate(id, examplesOf(id))));
    const figures = nearest.map((other) =>
      make("figure", {}, thumbnail(other), named(other.keywords ? labelOf(other, this.desk) : this.desk.nameOf(other.mine))),
    );
    const heading = make("h3", {}, "Your pictures that it most resembles");
    fill(this.nearest, figures.length ? [heading, ...figures] : []);
  }

  #candidate(id, examples) {
    const place = this.desk.classes().findIndex((own) => own.id === id);
    const key = id === this.desk.none ? KEYS.none : place >= 0 && place < 9 && place + 1;
    const mark = this.desk.multiple && markOf(id, [this.answer.keywords].filter(Boolean));
    const name = nameIn(id, this.desk);
    const confidence = new Map(this.answer.guesses).get(id);
    const score = confidence && (this.desk.isSearch ? confidence.toFixed(3) : chance(confidence));
    const candidate = button(
      mark ? `.candidate.${mark}` : ".candidate",
      () => this.choose(id),
      kbd(key || ""),
      make("span.words", {}, named(this.desk.multiple ? allLevels(name) : name), make("span.count", {}, score || "")),
      make("span.examples", {}, examples.map((other) => thumbnail(other))),
    );
    return Object.assign(candidate, { ariaPressed: mark === "given" || this.answer.mine === id });
  }

  #tools() {
    return [
      iconButton("undo", `Undo (${KEYS.undo})`, () => this.desk.undo()),
      iconButton("previous", "Previous (←)", () => this.move(-1)),
      iconButton("next", "Next (→)", () => this.move(1)),
      iconButton("close", "Close (Esc)", () => this.close()),
    ];
  }

  #findSimilar() {
    this.close();
    this.desk.findSimilar(this.picture);
  }
}

function explanation({ state, reason }) {
  if (state === "like none") return "Unsure: it looks like none of the classes.";
  if (state === "checking") return "The model’s guess is hidden until you have answered.";
  if (reason === "not assured") return "Unsure: the check did not assure this label.";
  return state === "unsure" && reason !== "" ? "Unsure: more than one class could be right." : "";
}
