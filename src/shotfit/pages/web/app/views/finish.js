// Where each field stands, and the ways to take the work out.
import { tickBox } from "../../components/dialog.js";
import { button, fill, make, named, refill } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { ask } from "../../components/question.js";
import { call } from "../api.js";
import { jobs, outcome } from "../jobs.js";
import { adviceLink, heading, latestOnly, link, sheet } from "../layout.js";
import { refresh, showField, store } from "../store.js";
import { WAYS } from "./ways-out.js";

/**
 * @typedef {import("./ways-out.js").Field} Field
 * @typedef {import("./ways-out.js").Outlook} Outlook
 * @typedef {import("./ways-out.js").Terms} Terms
 */

const STALE = "Your work has changed since you last did this. Do it again to bring it up to date.";

/** @returns {{fields: Field[], revision: number, is_reading: boolean}} */
const now = () => /** @type {any} */ (store.now);

/** @param {Field} field */
function setRestAside({ id, counts }) {
  const words = `No class is given to the ${counted(counts.left, "picture")} still to do, and you are not asked again.`;
  ask({
    title: "Set the rest aside",
    body: [make("p", {}, `${words} Browse lists them, and this can be undone.`)],
    verb: "Set them aside",
    act: () => call("set_rest_aside", {}, id).then(refresh),
  });
}

/**
 * The same counts as in the header of every other tab. They add up to the total.
 * @param {Field} field
 */
function tally({ counts, multiple }) {
  /** @type {[number, string][]} */
  const parts = [
    [counts.mine, "yours"],
    [counts.none_of_these, multiple ? "with no keyword" : "none of these"],
    [counts.assured, "assured"],
    [counts.skipped, "set aside"],
    [counts.left, "still to do"],
    [counts.unreadable, "unreadable"],
  ];
  const words = parts.filter(([count]) => count).map(([count, what]) => `${number(count)} ${what}`);
  return make(
    "p.tally",
    {},
    make("b", {}, `${counted(counts.total, "picture")}: `),
    `${words.join(", ")}.`,
  );
}

/** @param {Field} field */
function whatIsLeft(field) {
  const { check, advice } = field;
  if (check?.passed === null) {
    const words = `Your check is unfinished, after ${counted(check.answered, "answer")}.`;
    return [make("span.grows", {}, words), link(".button", "#check", "Back to the check")];
  }
  if (advice.step === "done") return [make("b.done", {}, "Finished. Nothing is left to do.")];
  const aside = button("", () => setRestAside(field), "Set the rest aside");
  return [make("span.grows.soft", {}, advice.sentence), adviceLink(advice), aside];
}

/**
 * @param {Field} field
 * @param {HTMLElement | false} box Whether to take this field out, where there are several.
 */
function standing(field, box) {
  const disputes = [
    `A colleague disagrees with ${counted(field.disputed, "label")}. `,
    link("", "#teach?way=again", "Take a second look"),
  ];
  const element = make(
    "section.panel.standing",
    {},
    box,
    Boolean(field.sentence) && make(field.counts.assured ? "p.promise" : "p", {}, field.sentence),
    tally(field),
    make("div.toolbar", {}, whatIsLeft(field)),
    field.disputed > 0 && make("p.notice.bad", {}, disputes),
  );
  for (const own of element.querySelectorAll("a")) own.onclick = () => showField(field.id);
  return element;
}

/**
 * @param {import("./ways-out.js").Way} way
 * @param {() => Terms} terms
 */
function row({ kind, title, words, verb, go }, terms) {
  const result = make("div.outcome", { role: "status" });
  const start = button("", () => go(terms()), verb);
  result.dataset.job = kind;
  const about = make("div.words", {}, make("h3", {}, title), make("span.soft", {}, words));
  return {
    element: make("li", {}, about, start, result),
    update() {
      const job = jobs.latest.get(kind);
      const isRunning = job?.state === "running";
      const isStale = job?.state === "done" && job.revision !== now().revision;
      refill(result, [job?.id, job?.state, isStale], () => {
        if (isRunning)
          return [make("p.soft", {}, `${job.title}. You can go on working meanwhile.`)];
        return isStale ? [make("p.stale", {}, STALE)] : outcome(job);
      });
    },
  };
}

/** @type {Set<number>} The fields that are unticked, which they stay from one visit to the next. */
const leftOut = new Set();

export function finish() {
  /** @type {Outlook | null} */
  let outlook = null;
  let shownFor = "";
  const chosen = () =>
    now().fields.filter(({ id }, _, all) => all.length === 1 || !leftOut.has(id));
  const unchecked = make("input");
  let hasChosen = false;
  unchecked.onchange = () => {
    hasChosen = true;
    paint();
    return call("choose_unchecked", { unchecked: unchecked.checked });
  };
  const [top, extra, summary] = [make("div.stacked"), make("span"), make("p", { id: "summary" })];
  const choice = Object.assign(tickBox(unchecked, extra), { hidden: true });
  const terms = () => ({
    fields: chosen(),
    unchecked: unchecked.checked,
    outlook: /** @type {Outlook} */ (outlook),
  });
  const rows = WAYS.map((way) => row(way, terms));
  const ways = make(
    "ul.panel.ways",
    { hidden: true },
    rows.map((own) => own.element),
  );

  function paint() {
    const fields = chosen();
    const guesses = (/** @type {Field} */ { id }) => outlook?.fields[id]?.unchecked ?? 0;
    const more = fields.reduce((sum, own) => sum + guesses(own), 0);
    const parts = fields.map((own, place) => {
      const count = own.counts.mine + own.counts.assured + (unchecked.checked ? guesses(own) : 0);
      const where = now().fields.length > 1 ? ` in “${own.name}”` : "";
      return `${number(count)}${place ? "" : ` of ${counted(own.counts.total, "picture")}`}${where}`;
    });
    const copies = outlook?.copies
      ? ` Copies of a picture (${number(outlook.copies)} more files) get the same.`
      : "";
    choice.hidden = !outlook || !more;
    ways.hidden = !outlook || !fields.length;
    extra.textContent = `Include ${counted(more, "label")} that the model is sure of, marked “unchecked” in tables`;
    if (now().is_reading)
      fill(summary, "Some pictures are still to be read. You can finish when they all are.");
    else if (!fields.length) fill(summary, "Tick the fields to take with you.");
    else if (outlook) fill(summary, make("b", {}, parts.join(", ")), ` will be labelled.${copies}`);
  }

  /** @param {Field} field */
  function tick({ id, name }) {
    const box = make("input", { checked: !leftOut.has(id) });
    box.onchange = () => {
      leftOut[box.checked ? "delete" : "add"](id);
      paint();
    };
    return tickBox(box, make("h3", {}, named(name)));
  }

  const load = latestOnly(
    ways,
    () => call("outlook"),
    (/** @type {Outlook} */ found) => {
      outlook = found;
      if (!hasChosen) unchecked.checked = found.choice ?? !now().fields.some((own) => own.sentence);
      paint();
    },
  );

  function update() {
    const { fields, revision, is_reading } = now();
    const shown = fields.filter((own) => own.advice && own.counts);
    const facts = shown.map((f) => [f.name, f.check, f.sentence, f.advice, f.counts, f.disputed]);
    refill(top, facts, () => shown.map((own) => standing(own, fields.length > 1 && tick(own))));
    for (const own of rows) own.update();
    // After a sort, its folder is the one to offer.
    const key =
      is_reading || shown.length < fields.length
        ? ""
        : `${revision} ${jobs.latest.get("sort")?.state}`;
    if (!key) outlook = null;
    else if (key !== shownFor) load();
    shownFor = key;
    paint();
  }

  const title = heading("Take your labels with you", "Your pictures are never moved or changed.");
  const element = sheet(title, top, make("div.stacked", {}, summary, choice), ways);
  const onJobs = () =>
    element.isConnected ? update() : document.removeEventListener("jobs", onJobs);
  document.addEventListener("jobs", onJobs);
  return { element, update };
}
