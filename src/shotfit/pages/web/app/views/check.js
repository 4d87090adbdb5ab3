// The check, in its three stages: the offer, the questions, and the verdict.
import { field } from "../../components/dialog.js";
import { fill, form, make } from "../../components/dom.js";
import { counted, duration, percent } from "../../components/format.js";
import { call } from "../api.js";
import { heading, link, sheet } from "../layout.js";
import { refresh, store } from "../store.js";
import { quiz } from "./quiz.js";
import { verdict } from "./verdict.js";

const TARGETS = [0.9, 0.95, 0.99];
const SECONDS_AN_ANSWER = 4;

function stageOf({ check, has_model, is_reading, advice }, wantsNew) {
  if (check && !wantsNew) {
    if (is_reading) return waiting;
    return check.verdict ? verdict : quiz;
  }
  if (!has_model) return tooEarly;
  return is_reading ? waiting : advice === "done" ? needless : offer;
}

const telling = (title, words, ...more) => ({
  element: sheet(make("div.panel.hero", {}, heading(title, words), ...more)),
});

const tooEarly = () =>
  telling(
    "Nothing to check yet",
    "Once you have labelled pictures of two classes, a check tells you how right the model’s labels are.",
    link(".button.primary", "#teach", "Start teaching"),
  );

const waiting = () =>
  telling("Not just yet", "A check draws from all of your pictures, and the model has yet to read some.");

const needless = () =>
  telling(
    "Nothing to check",
    "Every picture has your decision, or is assured.",
    link(".button.primary", "#finish", "Finish"),
  );

function offer() {
  const { check_count, advice, pictures, states, assured } = store.now;
  const left = pictures - states.mine - assured;
  const usual = Math.min(check_count, left);
  const targets = TARGETS.map((t) => new Option(`At least ${percent(t)} right`, t, false, t === 0.95));
  const target = make("select", {}, targets);
  const count = make("input", { type: "number", min: 1, value: usual, required: true });
  const start = make("button.primary", {}, "Start the check");
  async function begin() {
    start.disabled = true;
    try {
      await call("begin", { count: count.valueAsNumber, target: Number(target.value) });
      await refresh();
    } finally {
      start.disabled = false;
    }
  }
  const title = heading(
    "How right are the labels?",
    "You label some pictures drawn at random, without seeing the model’s guesses. From your " +
      "answers, shotfit works out which of its labels you can rely on.",
  );
  const early = make(
    "p.notice",
    {},
    "The model does not look ready yet, so a check now may assure few of its labels. ",
    link("", "#teach", "Teach it more first"),
  );
  const whole = make(
    "p.notice",
    {},
    `With so few left, a check of ${counted(left, "picture")} has you label all the rest yourself.`,
  );
  const terms = make(
    "div.terms",
    {},
    field("How right must they be?", target, "A stricter target leaves more pictures to you."),
    field("Pictures to answer", count, `For ${counted(usual, "picture")}, allow ${duration(usual * SECONDS_AN_ANSWER)}.`),
  );
  const choices = make("div.toolbar", {}, start, link(".button", "#finish", "Finish without a check"));
  const panel = form(".panel.hero", begin, title, usual === left ? whole : advice !== "check" && early, terms, choices);
  return { element: sheet(panel) };
}

export function check(query) {
  let wantsNew = query.has("new");
  const element = make("div.stage");
  let [stage, view] = [null, null];
  return {
    element,
    get keys() {
      return view.keys;
    },
    update() {
      wantsNew &&= Boolean(store.now.check?.verdict);
      if (stage !== stageOf(store.now, wantsNew)) {
        stage = stageOf(store.now, wantsNew);
        view = stage();
        fill(element, view.element);
        element.querySelector("h2")?.focus();
      }
      view.update?.();
    },
  };
}
