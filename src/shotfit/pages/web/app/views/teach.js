// Teaching: naming groups, answering questions in one field or all, a wall, and looking again.
import { button, make, meter, refill } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { lastLevel } from "../../components/hierarchy.js";
import { hasSeveralFields } from "../fields.js";
import { adviceLink, link } from "../layout.js";
import { store } from "../store.js";
import { merge } from "./classes.js";
import { groups } from "./groups.js";
import { colleague } from "./head-start.js";
import { keywordWall } from "./keyword-wall.js";
import { questions, questionsInAll, wall } from "./questions.js";
import { secondLook } from "./second-look.js";

const ways = ({ multiple }) =>
  new Map(
    [
      !multiple && ["groups", [groups, "Name groups"]],
      ["questions", [questions, "Correct guesses"]],
      hasSeveralFields() && ["all", [questionsInAll, "All fields at once"]],
      ["wall", multiple ? [keywordWall, "One keyword at a time"] : [wall, "One class at a time"]],
      ["again", [secondLook, "Second look"]],
    ].filter(Boolean),
  );

/** Nothing else would ask the earlier pictures about a keyword that came after them. */
function reminder(classes) {
  const [first, ...more] = classes.filter((own) => own.unasked).sort((a, b) => b.unasked - a.unasked);
  if (!first) return null;
  const words = `“${lastLevel(first.label)}” came after ${counted(first.unasked, "picture")} that you labelled`;
  const href = `#teach?way=wall&class=${first.id}`;
  return make("b", {}, ` ${words}${more.length ? `, as did ${counted(more.length, "other keyword")}` : ""}. `, link("", href, "Go through them"));
}

function guidance({ advice, check, classes }, way) {
  if (check?.passed === null) return [make("span", {}, "Your check is unfinished."), link(".button", "#check", "Back to the check")];
  const [one, other] = (advice.confused ?? []).map((id) => classes.find((own) => own.id === id));
  const isConfused = Boolean(one && other) && advice.step !== "done";
  const next = { teach: meter(advice.readiness), "by hand": link(".button", "#finish", "Finish") };
  return [
    make("span", {}, advice.sentence, isConfused && make("b", {}, ` The model cannot tell “${one.label}” from “${other.label}”.`), way !== "wall" && reminder(classes)),
    isConfused && button("", () => merge(one, other.id), "Merge them"),
    next[advice.step] ?? adviceLink(advice, ".button.ready"),
  ];
}

export function teach(query) {
  const WAYS = ways(store.now);
  const usual = store.now.has_model || store.now.multiple ? "questions" : "groups";
  const way = WAYS.has(query.get("way")) ? query.get("way") : usual;
  const tabs = [...WAYS].map(([name, [, title]]) => {
    const tab = link("", `#teach?way=${name}`, title, make("span.badge", { hidden: true }));
    return Object.assign(tab, { ariaCurrent: name === way ? "page" : null });
  });
  const guide = make("p.guide", { hidden: way === "groups" || way === "all" });
  const nav = make("nav.tabs", { ariaLabel: "Ways to teach" }, tabs);
  const top = make("div.toolbar", {}, nav, way !== "all" && button(".quiet", colleague, "Ask a colleague"), guide);
  const view = WAYS.get(way)[0](top, query);
  const element = view.element ?? view.bench.element;
  element.classList.add("teaching", way);
  return {
    ...view,
    element,
    get keys() {
      return view.keys;
    },
    update() {
      const { now } = store;
      Object.assign(tabs.at(-1).lastChild, { textContent: number(now.doubted), hidden: !now.doubted });
      refill(guide, [now.advice, now.check, now.classes.map((own) => own.unasked && [own.label, own.unasked])], () => guidance(now, way));
      view.update?.();
    },
  };
}
