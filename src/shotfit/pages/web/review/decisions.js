// The user's work on the page, kept in the browser's storage.
import { data } from "../components/embedded.js";

// Pages of every release keep [id, label] pairs under this key.
const LABELS = `shotfit-review-${data.key}`;
const NAME = `${LABELS}-name`;

export const work = {
  labels: new Map(),
  name: null, // what the matches of a search are called, once they are renamed
  isKept: true,
};

const past = [];
const future = [];

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    work.isKept = false;
  }
}

/** An id is a fingerprint and a path. On a page of an earlier release it is the whole path. */
export const partsOf = (id) => id.match(/^(p[0-9a-f]{16}) (.*)$/s)?.slice(1) ?? ["", id];

const ids = new Set(data.pictures.map(({ id }) => id));
const longestFirst = data.pictures.toSorted((a, b) => b.path.length - a.path.length);

/** The id on this page of a picture that another page of the same rows has named. */
function idHere(id) {
  if (ids.has(id)) return id;
  const [fingerprint, path] = partsOf(id);
  const isIt = (picture) =>
    fingerprint
      ? picture.id.startsWith(fingerprint)
      : path.replaceAll("\\", "/").endsWith(`/${picture.path}`);
  return longestFirst.find(isIt)?.id ?? id;
}

export function restore() {
  withStorage((storage) => {
    const stored = JSON.parse(storage.getItem(LABELS)) ?? [];
    work.labels = new Map(stored.map(([id, label]) => [idHere(id), label]));
    work.name = JSON.parse(storage.getItem(NAME));
  });
}

/** Makes a change, and returns the one that reverses it. A null label takes a decision back. */
function apply({ labels, name = work.name }) {
  const reverse = {
    labels: labels.map(([path]) => [path, work.labels.get(path) ?? null]),
    name: work.name,
  };
  for (const [path, label] of labels) {
    if (label === null) work.labels.delete(path);
    else work.labels.set(path, label);
  }
  work.name = name;
  withStorage((storage) => {
    storage.setItem(LABELS, JSON.stringify([...work.labels]));
    storage.setItem(NAME, JSON.stringify(name));
  });
  return reverse;
}

export function change(step) {
  past.push(apply(step));
  future.length = 0;
}

/** Returns the paths that it was about. */
function travel(from, to) {
  const step = from.pop();
  if (step) to.push(apply(step));
  return step?.labels.map(([path]) => path) ?? [];
}

export const undo = () => travel(past, future);
export const redo = () => travel(future, past);
export const canUndo = () => past.length > 0;
export const canRedo = () => future.length > 0;
