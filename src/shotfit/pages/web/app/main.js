// Shows the view that the address names, and passes it what happens.
//
// A view is { element }, and may have: a workbench as `bench`; `keys`; `update()`, called with each
// overview; `bringBack(ids)`, for when an undo is about pictures that it no longer shows; and
// `kept`, which the same view is given back when the user goes to another field.
import { byId, fill } from "../components/dom.js";
import { historyKeys, listen } from "../components/input.js";
import { complain, tell } from "../components/toast.js";
import { catchUp } from "./desk.js";
import { fieldKeys, isOfAllFields } from "./fields.js";
import { help, paintStatus } from "./status.js";
import { keepFresh, redo, refresh, store, undo } from "./store.js";
import { browse } from "./views/browse.js";
import { check } from "./views/check.js";
import { classes } from "./views/classes.js";
import { finish } from "./views/finish.js";
import { starting } from "./views/starting.js";
import { teach } from "./views/teach.js";

const VIEWS = new Map(Object.entries({ teach, browse, classes, check, finish }));

let view = null;
let shownFor = null;
let shownField = null;

function route() {
  if (!store.now) return;
  const address = store.now.is_usable ? `${location.hash} ${isOfAllFields() || store.now.field.id}` : "starting";
  if (address !== shownFor) {
    shownFor = address;
    const [given, query] = location.hash.slice(1).split("?");
    const name = VIEWS.has(given) ? given : "teach";
    const kept = shownField === store.now.field.id ? undefined : view?.kept;
    view = store.now.is_usable ? VIEWS.get(name)(new URLSearchParams(query), kept) : starting();
    shownField = store.now.field.id;
    fill(byId("main"), view.element);
    for (const link of byId("steps").children) {
      link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
    }
  }
  view.update?.();
}

store.onOverview = () => {
  paintStatus();
  route();
};
store.onLabels = (changed) => view?.bench && catchUp(view.bench, changed);
// An undo in another field is only told of. Going there would send the next key to that field.
store.onHistory = (changed) => {
  const fields = view.bench?.desks.map((desk) => desk.field) ?? [store.now.field.id];
  const ids = [...new Set(fields.flatMap((field) => Object.keys(changed[field] ?? {})))];
  if (ids.length && !view.bench?.reveal(ids)) view.bringBack?.(ids);
};
// Likewise, no other field's pictures take the place of those that the user was labelling.
store.onFieldsGone = (gone, shown) => {
  const used = view?.bench?.desks.map((desk) => desk.field) ?? [shown.id];
  const lost = gone.find(({ id }) => used.includes(id));
  if (!lost || /^#(classes|finish)/.test(location.hash)) return;
  history.replaceState(null, "", "#classes");
  if (!lost.classes.length) return;
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  tell(`The field “${lost.name}” has been removed. Undo brings it back.`);
};

// A request that fails has changed nothing, and its message is worded for the user.
window.onunhandledrejection = (event) => {
  event.preventDefault();
  complain(event.reason.message);
  refresh();
};
window.onhashchange = store.onOverview;
listen(() => ({ ...historyKeys(undo, redo), "?": help, ...view?.bench?.keys, ...view?.keys, ...fieldKeys() }));
keepFresh();
