// Teaching, in four ways: naming groups, answering questions, a class at a time, and looking again.
import { button, make, meter, refill } from "../../components/dom.js";
import { number } from "../../components/format.js";
import { adviceLink, link } from "../layout.js";
import { store } from "../store.js";
import { merge } from "./classes.js";
import { groups } from "./groups.js";
import { colleague } from "./head-start.js";
import { questions, wall } from "./questions.js";
import { secondLook } from "./second-look.js";

const WAYS = new Map([
  ["groups", [groups, "Name groups"]],
  ["questions", [questions, "Correct guesses"]],
  ["wall", [wall, "One class at a time"]],
  ["again", [secondLook, "Second look"]],
]);

function guidance({ advice, check, classes }) {
  if (check?.passed === null) return [make("span", {}, "Your check is unfinished."), link(".button", "#check", "Back to the check")];
  const [one, other] = (advice.confused ?? []).map((id) => classes.find((own) => own.id === id));
  const isConfused = Boolean(one && other) && advice.step !== "done";
  const next = { teach: meter(advice.readiness), "by hand": link(".button", "#finish", "Finish") };
  return [
    make("span", {}, advice.sentence, isConfused && make("b", {}, ` The model cannot tell “${one.label}” from “${other.label}”.`)),
    isConfused && button("", () => merge(one, other.id), "Merge them"),
    next[advice.step] ?? adviceLink(advice, ".button.ready"),
  ];
}

export function teach(query) {
  const usual = store.now.has_model ? "questions" : "groups";
  const way = WAYS.has(query.get("way")) ? query.get("way") : usual;
  const tabs = [...WAYS].map(([name, [, title]]) => {
    const tab = link("", `#teach?way=${name}`, title, make("span.badge", { hidden: true }));
    return Object.assign(tab, { ariaCurrent: name === way ? "page" : null });
  });
  const guide = make("p.guide", { hidden: way === "groups" });
  const nav = make("nav.tabs", { ariaLabel: "Ways to teach" }, tabs);
  const top = make("div.toolbar", {}, nav, button(".quiet", colleague, "Ask a colleague"), guide);
  const view = WAYS.get(way)[0](top, query);
  view.bench.element.classList.add("teaching", way);
  return {
    ...view,
    element: view.bench.element,
    update() {
      const { now } = store;
      Object.assign(tabs.at(-1).lastChild, { textContent: number(now.doubted), hidden: !now.doubted });
      refill(guide, [now.advice, now.check], () => guidance(now));
      view.update?.();
    },
  };
}
