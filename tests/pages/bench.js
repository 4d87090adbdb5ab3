// A workbench on its own, for what the review page lacks: rows to name, Skip, several fields and
// slow saves. The test gives the address its classes and pictures, and reads `steps`.
import { changed, NO_KEYWORDS } from "../../src/shotfit/pages/web/components/answers.js";
import { listen } from "../../src/shotfit/pages/web/components/input.js";
import { Workbench } from "../../src/shotfit/pages/web/components/workbench.js";

/** @import { Choice, Desk, Picture } from "../../src/shotfit/pages/web/components/types.js" */

const { fields, sections } = await (await fetch("/given.json")).json();
/** @type {Record<string, Choice>[]} */
const steps = [];

/** @param {[Desk, [Picture, Choice][]][]} parts */
async function save(parts) {
  await new Promise((done) => setTimeout(done, 100));
  /** @type {Record<string, Choice>} */
  const step = {};
  for (const [desk, pairs] of parts) {
    for (const [picture, choice] of pairs) {
      const answer = picture.fields?.[desk.field ?? ""] ?? picture;
      if (typeof choice !== "object") answer.mine = choice;
      else answer.keywords = changed(answer.keywords ?? NO_KEYWORDS, choice);
      step[parts.length > 1 || picture.fields ? `${picture.id} ${desk.field}` : picture.id] =
        choice;
    }
  }
  steps.push(step);
}

/** @param {{title: string, classes: string[], multiple: boolean}} field */
function deskOf({ title, classes, multiple }) {
  /** @type {Desk & {compare: () => unknown}} */
  const desk = {
    field: title,
    title,
    multiple,
    none: "none",
    skipped: "skipped",
    classes: () => classes.map((label) => ({ id: label, label })),
    nameOf: String,
    compare: () => ({ nearest: [], examplesOf: () => [] }),
    decide: (pairs) => save([[desk, pairs]]),
    skip: (pictures) => desk.decide(pictures.map((picture) => [picture, "skipped"])),
  };
  return desk;
}

const desks = fields.map(deskOf);
const options = { fields: desks, decideAll: save };
const bench = new Workbench(desks[0], options);
document.querySelector("main")?.append(bench.element);
bench.show(sections);
bench.focus();
listen(() => bench.keys);
Object.assign(window, { steps });
