// What the server last said of the session, and the one way to change it.
import { tell } from "../components/toast.js";
import { call, send, shown } from "./api.js";

const POLL = { busy: 400, idle: 1500 }; // milliseconds

export const store = {
  now: null, // the latest overview, with the part for the field on the screen at its top
  failure: "", // why the latest poll had no answer
  onOverview: () => {},
  onLabels: () => {}, // with the new decisions by field and picture, or null if any may have changed
  onHistory: () => {}, // with the same for an undo or a redo
  onFieldsGone: () => {}, // with those, and the one that was on the screen
};

// Each tab has its own field, and keeps it when it is reloaded.
const REMEMBERED = `field ${location.pathname}`;

let latest = null;
let queue = Promise.resolve();
let pending = 0;

function take(overview, wanted = shown.field ?? Number(sessionStorage[REMEMBERED])) {
  if (overview.revision >= (latest?.revision ?? 0)) latest = overview;
  const before = store.now;
  const field = latest.fields.find(({ id }) => id === wanted) ?? latest.fields[0];
  store.now = { ...latest, ...field, field };
  shown.field = sessionStorage[REMEMBERED] = field.id;
  const gone = before?.fields.filter(({ id }) => !latest.fields.some((own) => own.id === id));
  if (gone?.length) store.onFieldsGone(gone, before.field);
}

export function showField(id) {
  take(latest, id);
  store.onOverview();
}

/** Steps go one at a time, in order, and show only once the server has saved them. */
function inTurn(step) {
  pending += 1;
  const turn = queue.then(step);
  queue = turn.catch(() => {});
  // A promise of its own: `turn` now counts as handled, so its failure would never be shown.
  return turn.finally(() => (pending -= 1));
}

async function save(name, values, field) {
  const { changed, overview } = await send(name, values, field);
  const hasMissedSome = overview.revision > store.now.revision + 1;
  store.failure = "";
  take(overview);
  store.onLabels(changed);
  if (hasMissedSome) store.onLabels(null);
  store.onOverview();
  return changed;
}

/** It goes to the field that is on the screen now, whichever is there when its turn comes. */
export function decide(name, values = {}, field = shown.field) {
  let step = null;
  const saving = inTurn(async () => {
    const changed = await save(name, values, field);
    if (Object.keys(changed).length) step = store.now.to_undo?.id;
  });
  return Object.assign(saving, { takeBack: () => inTurn(() => step && save("undo", { step })) });
}

/** Resolves once all that has been decided is saved. */
export const settled = () => queue;

const travel = (name, done) =>
  inTurn(async () => {
    const step = store.now[`to_${name}`];
    if (!step) return tell(`There is nothing to ${name}.`);
    store.onHistory(await save(name, { step: step.id }));
    tell(`${done}: ${step.title}`);
  });

export const undo = () => travel("undo", "Undone");
export const redo = () => travel("redo", "Redone");

export async function refresh() {
  try {
    const overview = await call("overview");
    if (pending) return; // whose answer will be newer
    const isChangedElsewhere = store.now && overview.revision > store.now.revision;
    store.failure = "";
    take(overview);
    if (isChangedElsewhere) store.onLabels(null);
  } catch (error) {
    store.failure = error.message;
  }
  store.onOverview();
}

export async function keepFresh() {
  await refresh();
  const { is_reading, is_learning } = store.now ?? {};
  setTimeout(keepFresh, is_reading || is_learning ? POLL.busy : POLL.idle);
}
