import { button, fill, make, refill } from "../../components/dom.js";
import { counted, number, percent } from "../../components/format.js";
import { allLevels } from "../../components/hierarchy.js";
import { call } from "../api.js";
import { nouns } from "../fields.js";
import { adviceLink, heading, latestOnly, link, sheet } from "../layout.js";
import { refresh, store } from "../store.js";

const LOWER = [0.95, 0.9, 0.8];
const LEAST = 0.5; // Below this, a promise is worth nothing.

const lower = (target, words) => button("", () => call("lower", { target }).then(refresh), words);

/** A check that has failed is not offered again until the advice expects one to pass. */
function choices({ check, advice }) {
  const { passed, is_stopped, answered, target, lower_target } = check;
  const next = LOWER.find((own) => own < target && own > (lower_target ?? 0));
  return [
    adviceLink(advice, ".button.primary"),
    advice.step !== "done" && [
      is_stopped && lower(target, "Take it up again"),
      lower_target >= LEAST && lower(lower_target, `Settle for ${percent(lower_target)}, with no more answers`),
      !passed && next && lower(next, `Go on, for ${percent(next)}`),
      (passed || !answered) && advice.step !== "check" && link(".button", "#check?new", "See other targets"),
      link(".button", "#finish", "Finish"),
    ],
  ].flat().filter(Boolean);
}

function outcome(now) {
  const { sentence, pictures, states, advice, check } = now;
  const share = (kind) => make(`span.${kind}`, { style: `width: ${(100 * states[kind]) / pictures}%` });
  const title = check.passed ? "The check has passed" : check.is_stopped ? "You gave the check up" : "The check did not pass";
  const score = now.multiple
    ? `You answered for ${counted(check.answered, "picture")}. On ${number(check.right)}, all of the model’s keywords were right.`
    : `The model’s guess was right for ${number(check.right)} of the ${counted(check.answered, "picture")} that you answered for.`;
  return [
    heading(title, check.answered > 0 && score),
    make(states.assured ? "p.panel.sentence.assures" : "p.panel.sentence", { id: "sentence" }, sentence),
    make("div.shares", { ariaHidden: true }, ["mine", "none", "assured", "skipped"].map(share)),
    states.assured > 0 && make("p.soft", {}, "“90% assurance” means that the chance of a false promise is at most one in ten, over all your checks."),
    make("p", {}, advice.sentence),
    make("div.toolbar", {}, choices(now)),
  ];
}

/** The promise is about the whole, so one class may be worse. */
function byClass(findings) {
  const having = (verdict) => findings.filter((own) => own.verdict === verdict && own.assured);
  const [weak, unseen] = [findings.filter((own) => own.verdict === "weak"), having("too few")];
  const wall = ({ class_id }, words) => link("", `#teach?way=wall&class=${class_id}`, words);
  if (!weak.length && !unseen.length) return [];
  return [
    heading(store.now.multiple ? "Keyword by keyword" : "Class by class", `The promise is about the labels as a whole. One ${nouns().one} can be less right than the rest.`),
    ...weak.map((own) => make("p.notice.bad", {}, make("b", {}, allLevels(own.label)), `. ${own.sentence} `, wall(own, "Go through it"))),
    unseen.length > 0 && make("p", {}, "The check saw too little of these to tell. Choose one to go through it:"),
    make("p.toolbar", {}, unseen.map((own) => wall(own, allLevels(own.label)))),
  ];
}

export function verdict() {
  const [panel, classes] = [make("div.panel.hero"), make("div.panel.hero", { id: "findings" })];
  const load = latestOnly(classes, () => call("findings"), (found) => fill(classes, byClass(found)));
  let shownFor = null;
  function update({ now } = store) {
    refill(panel, [now.check, now.sentence, now.advice], () => outcome(now));
    if (shownFor !== now.revision) load((shownFor = now.revision));
  }
  update();
  return { element: sheet(panel, classes), update };
}
