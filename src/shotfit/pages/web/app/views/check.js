// The check, in its three stages: the offer, the questions, and the verdict.
import { fill, form, make } from "../../components/dom.js";
import { counted, duration, percent } from "../../components/format.js";
import { call } from "../api.js";
import { hasSeveralFields } from "../fields.js";
import { adviceLink, heading, latestOnly, link, sheet } from "../layout.js";
import { refresh, store } from "../store.js";
import { quiz } from "./quiz.js";
import { verdict } from "./verdict.js";

const SECONDS_AN_ANSWER = 4;

function stageOf({ check, has_model, is_reading, advice }, wantsNew) {
  if (check && !wantsNew) {
    if (is_reading) return waiting;
    return check.passed === null ? quiz : verdict;
  }
  if (!has_model) return tooEarly;
  return is_reading ? waiting : advice.step === "done" ? needless : offer;
}

const telling = (title, words, ...more) => ({
  element: sheet(make("div.panel.hero", {}, heading(title, words), ...more)),
});

const tooEarly = () =>
  telling(
    "Nothing to check yet",
    store.now.multiple
      ? "Once there are keywords, a check tells you how right the model’s are, and about how many it misses."
      : "Once you have labelled pictures of two classes, a check tells you how right the model’s labels are.",
    link(".button.primary", "#teach", "Start teaching"),
  );

const waiting = () =>
  telling("Not just yet", "A check draws from all of your pictures, and the model has yet to read some.");

const needless = () =>
  telling(
    "Nothing to check",
    "Every picture is yours, assured or set aside.",
    link(".button.primary", "#finish", "Finish"),
  );

function option({ target, covered, answers, is_likely, missing }, chosen) {
  const box = make("input", { type: "radio", name: "target", value: target, checked: target === chosen, required: true });
  const cost = `About ${counted(answers, "answer")} from you (${duration(answers * SECONDS_AN_ANSWER * (store.now.multiple ? 2 : 1))}), to assure ${counted(covered - answers, "more picture")}.`;
  const words = is_likely ? cost + (missing ? ` Roughly ${percent(missing)} of the keywords that they should have would be missing.` : "") : "As things are, this would probably fail or save you nothing.";
  return make("label.tick-box", {}, box, make("b", {}, `At least ${percent(target)} right`), make("span.soft", {}, words));
}

function offer() {
  const { advice, check, states } = store.now;
  const targets = make("fieldset.targets", {}, make("p.soft", {}, "Working out what each choice would take."));
  const start = make("button.primary", { disabled: true }, "Start the check");
  async function begin() {
    start.disabled = true;
    try {
      await call("begin", { target: Number(panel.elements.target.value) });
      await refresh();
    } finally {
      start.disabled = false;
    }
  }
  function show(plans) {
    const options = plans.map((plan) => option(plan, check?.target ?? 0.95));
    fill(targets, make("legend", {}, "How right must they be?"), options);
    start.disabled = !plans.length;
  }
  const title = heading(
    states.assured ? `Check the other ${counted(advice.left, "picture")}` : `How right are the ${store.now.multiple ? "keywords" : "labels"}${hasSeveralFields() ? ` in “${store.now.field.name}”` : ""}?`,
    "You label pictures drawn at random, without seeing the model’s guesses. The check stops by " +
      "itself as soon as the answer is plain, and you can leave it and come back.",
    store.now.multiple ? " Only the surest keywords are given, so the more right they must be, the more are left out." : "",
    states.assured ? " What is assured already stays so." : "",
  );
  const other = advice.step !== "check" && make("p.notice", {}, `${advice.sentence} `, adviceLink(advice, ""));
  const later = check && make("p.soft", {}, "All your checks share one risk of a false promise, so each needs more answers than the one before.");
  const choices = make("div.toolbar", {}, start, link(".button", "#finish", "Finish without a check"));
  const panel = form(".panel.hero", begin, title, other, targets, later, choices);
  latestOnly(targets, () => call("plans"), show)();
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
      wantsNew &&= (store.now.check?.passed ?? null) !== null;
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
