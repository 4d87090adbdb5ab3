import { answerOn, confirmation, isAnswered } from "./answers.js";
import { caption, labelOf, noteOf, stateOf } from "./caption.js";
import { fill, make, meter } from "./dom.js";
import { fileName } from "./format.js";
import { iconButton } from "./icons.js";
import { KEYS } from "./keys.js";
import { watch } from "./sight.js";
import { thumbnail } from "./thumbnail.js";

/** One picture in a grid. Only more keywords than fit change its size. */
export class Card {
  constructor(picture, bench, handlers) {
    const { select, enlarge, confirm } = handlers;
    Object.assign(this, { picture, bench, handlers, isSelected: false, isLeftOut: false, unsaved: [] });
    this.image = thumbnail(picture);
    this.face = make("button.face", { type: "button", title: picture.path }, this.image);
    this.face.onclick = (event) => select(this, event);
    this.face.ondblclick = () => enlarge(this);
    const magnifier = iconButton("enlarge", "Enlarge", () => enlarge(this));
    this.tick = iconButton("tick", "Confirm", () => confirm(this));
    this.face.tabIndex = magnifier.tabIndex = this.tick.tabIndex = -1;
    this.words = make("span.words");
    this.meter = meter(0);
    const caption = make("figcaption", {}, this.words, this.tick);
    this.element = make("figure", {}, this.face, magnifier, this.meter, caption);
    this.element.onclick = (event) => event.target.closest("button, .line") || select(this, event);
    watch(this.image);
    watch(this.words, bench.desks.length > 1 || bench.desk.multiple ? 0.9 : undefined);
    this.paint();
  }

  paint() {
    const { picture, bench: { desk, desks } } = this;
    const answer = answerOn(this, desk);
    const shown = desks.map((own) => [answerOn(this, own), own]);
    const open = shown.filter((pair) => !isAnswered(...pair));
    const state = this.unsaved.length ? "unsaved" : stateOf(...(open[0] ?? [answer, desk]));
    const share = !open.length ? 1 : desk.isSearch ? 0 : (answer.guesses[0]?.[1] ?? 0);
    const mark = this.isSelected ? " selected" : this.isLeftOut && open.length ? " left-out" : "";
    this.element.className = `card ${state}${mark}`;
    this.meter.style.setProperty("--share", share);
    this.face.ariaPressed = this.isSelected;
    this.face.ariaLabel = `${fileName(picture.path)}: ${labelOf(answer, desk)}. ${noteOf(answer, desk)}`;
    const canConfirm = open.some((pair) => confirmation(...pair) !== null);
    this.tick.hidden = !canConfirm && open.length === shown.length;
    this.tick.ariaPressed = !canConfirm;
    this.tick.title = canConfirm ? `Confirm this label (${KEYS.confirm})` : "Take this back";
    fill(
      this.words,
      caption(this, desks, desk, this.handlers),
      make("span.name", {}, fileName(picture.path)),
    );
  }
}
