// Teaching, in three ways: naming groups, answering questions, and looking again.
import { make, meter, refill } from "../../components/dom.js";
import { number } from "../../components/format.js";
import { link } from "../layout.js";
import { store } from "../store.js";
import { groups } from "./groups.js";
import { questions } from "./questions.js";
import { secondLook } from "./second-look.js";

const WAYS = new Map([
  ["groups", [groups, "Name groups"]],
  ["questions", [questions, "Correct guesses"]],
  ["again", [secondLook, "Second look"]],
]);

function advice({ advice, readiness, check, classes }, mayStop) {
  const finish = link("", "#finish", "Finish");
  if (check && !check.verdict) return ["Your check is unfinished.", link("", "#check", "Back to the check")];
  if (advice === "done") return ["No picture is left to label.", finish];
  if (classes.filter(({ mine }) => mine).length < 2) return [];
  if (advice === "by hand") return [mayStop ? "The model is sure of the rest." : "Few enough are left to label them yourself.", finish];
  return advice === "check" ? [link(".button.ready", "#check?new", "Ready for the check")] : ["On the way to the check", meter(readiness)];
}

/** Whether the model doubts none of the pictures. */
const mayStop = ({ states, pictures, is_reading }) => !is_reading && states.mine + states.sure === pictures;

export function teach(query) {
  const usual = store.now.has_model ? "questions" : "groups";
  const way = WAYS.has(query.get("way")) ? query.get("way") : usual;
  const tabs = [...WAYS].map(([name, [, title]]) => {
    const tab = link("", `#teach?way=${name}`, title, make("span.badge", { hidden: true }));
    return Object.assign(tab, { ariaCurrent: name === way ? "page" : null });
  });
  const guide = make("p.guide");
  const top = make("div.toolbar", {}, make("nav.tabs", { ariaLabel: "Ways to teach" }, tabs), guide);
  const view = WAYS.get(way)[0](top);
  view.bench.element.classList.add("teaching", way);
  return {
    ...view,
    element: view.bench.element,
    update() {
      const { now } = store;
      Object.assign(tabs[2].lastChild, { textContent: number(now.doubted), hidden: !now.doubted });
      refill(guide, [now.advice, now.readiness, now.check, mayStop(now)], () => advice(now, mayStop(now)));
      view.update?.();
    },
  };
}
