// One keyword at a time. The pictures that are ticked have it, and the others in sight have not.
import { button, fill, kbd, make } from "../../components/dom.js";
import { counted, fileName } from "../../components/format.js";
import { allLevels, lastLevel } from "../../components/hierarchy.js";
import { iconButton } from "../../components/icons.js";
import { KEYS } from "../../components/keys.js";
import { ask } from "../../components/question.js";
import { hasSeen, isInWindow, LOOK, watch } from "../../components/sight.js";
import { showLarge, thumbnail } from "../../components/thumbnail.js";
import { tell } from "../../components/toast.js";
import { call, pictureOf } from "../api.js";
import { deskOf } from "../desk.js";
import { fieldWith, now } from "../fields.js";
import { classChoice, heading, latestOnly } from "../layout.js";
import { settled } from "../store.js";

/**
 * @typedef {object} Picture
 * @property {string} id
 * @property {string} path
 * @property {string} source
 * @property {string} large
 * @property {{guessed: number[]}} keywords
 */

class Tile {
  /**
   * @param {Picture} picture
   * @param {string} name
   * @param {boolean} isTicked
   */
  constructor(picture, name, isTicked) {
    this.picture = picture;
    this.image = thumbnail(picture);
    this.face = button(".face", () => this.tick(!this.isTicked), this.image);
    this.face.title = picture.path;
    const magnifier = iconButton("enlarge", "Enlarge", () => this.enlarge());
    this.face.tabIndex = magnifier.tabIndex = -1;
    const badge = make("span.has", { ariaHidden: true, dir: "auto" }, `✓ ${name}`);
    this.element = make("figure.card", {}, this.face, magnifier, badge);
    watch(this.image);
    this.tick(isTicked);
  }

  get isTicked() {
    return this.face.ariaPressed === "true";
  }

  /** @param {boolean} isTicked */
  tick(isTicked) {
    this.face.ariaPressed = String(isTicked);
    this.element.classList.toggle("ticked", isTicked);
  }

  enlarge() {
    const image = make("img.large");
    showLarge(image, this.picture);
    ask({ title: fileName(this.picture.path), body: [image] });
  }
}

/**
 * @param {HTMLElement} top
 * @param {URLSearchParams} query
 */
export function keywordWall(top, query) {
  const { id: field } = now().field;
  const desk = deskOf(field);
  const { id: keyword, select } = classChoice(query, "Keyword to go through");
  /** @type {Tile[]} */
  let tiles = [];
  let isSaving = false;

  const [title, grid] = [make("div.grows"), make("div.grid")];
  const empty = make("p.empty", { hidden: true }, "No picture is left to ask. Choose another.");
  const lead = make("div.toolbar.lead", {}, title, select);
  const scroller = make("div.scroller", {}, top, lead, grid, empty);
  const hint = make("p.soft", {}, "Arrows move, Space ticks, and Enter enlarges.");
  const goOn = button(".primary.accept", accept, "The ticks are right", kbd(KEYS.accept));
  const dock = make("div.dock", {}, hint, goOn);

  async function accept() {
    if (isSaving) return;
    const shown = tiles.filter(({ image }) => isInWindow(image) && !image.matches(".missing"));
    if (!shown.every(({ image }) => hasSeen(image, LOOK))) {
      return tell("Nothing was saved: these have only just come into sight.");
    }
    const pairs = shown.map(({ picture, isTicked }) => {
      const [has, lacks] = isTicked ? [[keyword], []] : [[], [keyword]];
      return [picture, { has, lacks, isWhole: false }];
    });
    isSaving = true;
    try {
      await desk.decide(pairs);
    } finally {
      isSaving = false;
    }
    await load();
  }

  /** @param {{cards: Picture[], total: number}} found */
  function show({ cards, total }) {
    const label = desk.nameOf(keyword);
    const earlier = fieldWith(field)?.classes.find(({ id }) => id === keyword)?.unasked;
    const words = earlier
      ? `First, ${counted(earlier, "picture")} that you labelled before adding it.`
      : `${counted(total, "picture")} not asked yet, the most doubtful first.`;
    const question = `Which of these show “${allLevels(label)}”?`;
    fill(title, heading(question, `Ticks are guesses: click to change. ${words}`));
    const all = cards.map(
      (card) =>
        new Tile(pictureOf(card), lastLevel(label), card.keywords.guessed.includes(keyword)),
    );
    grid.replaceChildren(...all.map(({ element }) => element));
    [empty.hidden, dock.hidden, scroller.scrollTop] = [total > 0, !total, 0];

    // Only as many as fit the window. With the ticked ones together, a wrong one stands out.
    const floor = scroller.getBoundingClientRect().bottom;
    const fitting = all.filter(({ element }) => element.getBoundingClientRect().bottom <= floor);
    tiles = all.slice(0, Math.max(fitting.length, 2));
    tiles.sort((a, b) => Number(b.isTicked) - Number(a.isTicked));
    grid.replaceChildren(...tiles.map(({ element }) => element));
    focus(tiles[0]);
  }

  /** @param {Tile | undefined} tile */
  function focus(tile) {
    if (!tile) return;
    for (const own of tiles) own.face.tabIndex = own === tile ? 0 : -1;
    tile.face.focus({ preventScroll: isInWindow(tile.image) || tile === tiles[0] });
  }

  const place = () => tiles.findIndex(({ face }) => face === document.activeElement);
  const across = () => getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  /** @param {number} steps */
  const move = (steps) => focus(tiles[place() < 0 ? 0 : place() + steps]);
  grid.addEventListener("focusin", () => focus(tiles[place()]));

  const fetchWall = () => settled().then(() => call("keyword_wall", { keyword }, field));
  const load = latestOnly(scroller, fetchWall, show);
  if (keyword) load();
  else {
    fill(title, heading("There are no keywords yet", "Add some under Keywords."));
    select.hidden = dock.hidden = true;
  }
  return {
    element: make("div.workbench.ticking", {}, scroller, dock),
    bringBack: load,
    get keys() {
      return {
        arrowleft: () => move(-1),
        arrowright: () => move(1),
        arrowup: () => move(-across()),
        arrowdown: () => move(across()),
        enter: place() < 0 ? null : () => tiles[place()].enlarge(),
        "mod+enter": accept,
      };
    },
  };
}
