// Pieces that the views have in common.
import { make } from "../components/dom.js";
import { byName } from "../components/format.js";
import { allLevels } from "../components/hierarchy.js";
import { store } from "./store.js";

export const heading = (title, ...words) =>
  make("div.heading", {}, make("h2", { tabIndex: -1 }, title), make("p.soft", {}, ...words));

/** A view without a workbench: one column that scrolls. */
export const sheet = (...children) =>
  make("div.scroller", { tabIndex: 0 }, make("div.sheet", {}, ...children));

export const link = (tag, href, ...words) => make(`a${tag}`, { href }, ...words);

/** The way to the step that is advised. */
export function adviceLink({ step }, tag = ".button") {
  const ways = {
    teach: ["#teach", "Teach more"],
    "by hand": ["#teach", "Label the rest"],
    check: ["#check?new", "Ready for the check"],
    done: ["#finish", "Finish"],
  };
  return link(tag, ...ways[step]);
}

/** For a wall: the class that the address names, or else the first, and a way to choose another. */
export function classChoice(query, title) {
  const classes = store.now.classes.toSorted((a, b) => byName(a.label, b.label));
  const chosen = classes.find(({ id }) => id === Number(query.get("class"))) ?? classes.find((own) => own.unasked) ?? classes[0];
  const select = make("select", { ariaLabel: title }, classes.map((own) => new Option(allLevels(own.label), own.id, false, own === chosen)));
  select.onchange = () => (location.hash = `teach?way=wall&class=${select.value}`);
  return { id: chosen?.id, select };
}

/** Wraps a loader so that only the answer to its latest call is shown. */
export function latestOnly(element, load, show) {
  let calls = 0;
  return async (...values) => {
    const own = ++calls;
    element.ariaBusy = true;
    try {
      const result = await load(...values);
      if (own === calls) show(result, ...values);
    } finally {
      if (own === calls) element.ariaBusy = null;
    }
  };
}
