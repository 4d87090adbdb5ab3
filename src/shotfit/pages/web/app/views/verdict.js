import { button, make, refill } from "../../components/dom.js";
import { counted, number, percent } from "../../components/format.js";
import { call } from "../api.js";
import { link, sheet } from "../layout.js";
import { refresh, store } from "../store.js";

const amend = (change) => () => {
  const { count, target } = store.now.check;
  return call("amend", { count, target, ...change }).then(refresh);
};

function choices({ check, advice }) {
  const { passed, checked, more_answers, lower_target, lower_assured } = check.verdict;
  const isDone = passed || advice === "done";
  return [
    link(isDone ? ".button.primary" : ".button", "#finish", "Finish"),
    more_answers && button("", amend({ count: checked + more_answers }), `Answer ${number(more_answers)} more`),
    lower_target && button("", amend({ target: lower_target }), `Settle for ${percent(lower_target)}: ${counted(lower_assured, "picture")}`),
    advice !== "done" && link(isDone ? ".button" : ".button.primary", "#teach", "Teach more"),
    advice !== "done" && link(".button", "#check?new", "Start a new check"),
  ].filter(Boolean);
}

function findings(now) {
  const { sentence, pictures, states, assured } = now;
  const { checked, correct, more_answers } = now.check.verdict;
  const rest = pictures - states.mine - assured;
  const parts = Object.entries({ mine: states.mine, sure: assured });
  const shares = parts.map(([kind, n]) => make(`span.${kind}`, { style: `width: ${(100 * n) / pictures}%` }));
  const notes = [
    checked && `The model had guessed ${number(correct)} of your ${counted(checked, "answer")}.`,
    assured && rest && `No check assures the other ${counted(rest, "picture")}.`,
    assured && "“90% assurance” means that nine in ten such checks keep their promise.",
    more_answers && `About ${counted(more_answers, "more answer")} would probably be enough.`,
  ];
  return [
    make("h2.sentence", { id: "sentence", tabIndex: -1 }, sentence),
    make("div.shares", { ariaHidden: true }, shares),
    make("p.soft", {}, notes.filter(Boolean).join(" ")),
    make("div.toolbar", {}, choices(now)),
  ];
}

export function verdict() {
  const panel = make("div.panel.hero");
  const update = ({ now } = store) => refill(panel, [now.check, now.sentence, now.advice], () => findings(now));
  update();
  return { element: sheet(panel), update };
}
