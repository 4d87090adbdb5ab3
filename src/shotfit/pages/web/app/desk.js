// The app's side of the workbench: decisions go to the project.
import { call, pictureOf } from "./api.js";
import { decide, store, undo } from "./store.js";

const [NONE, SKIPPED] = [0, -1];

const own = (id) => store.now.classes.find((known) => known.id === id);

export const desk = {
  none: NONE,
  skipped: SKIPPED,
  awaited: "Answer it in Check",
  undo,
  nameOf: (id) => ({ [NONE]: "None of these", [SKIPPED]: "Set aside" })[id] ?? own(id)?.label ?? "",
  classes: () =>
    store.now.classes.map(({ id, label, example }) => ({
      id,
      label,
      example: example && pictureOf({ id: example, path: label }),
    })),
  decide: (pairs) =>
    decide("label", { labels: Object.fromEntries(pairs.map(([{ id }, to]) => [id, to])) }),
  skip: (pictures) => decide("skip", { pictures: pictures.map(({ id }) => id) }),
  findSimilar: ({ id }) => (location.hash = `browse?like=${id}`),
  async compare({ id }) {
    const { nearest, by_class } = await call("compare", { picture: id });
    return {
      nearest: nearest.map(pictureOf),
      examplesOf: (classId) => (by_class[classId] ?? []).map(pictureOf),
    };
  },
};

/** Brings a workbench's labels up to date. Its guesses stay as the user has seen them. */
export async function catchUp(bench, changed) {
  const labels = changed ?? (await call("decisions", { pictures: bench.pictures.map((p) => p.id) }));
  const exists = (id) => id === NONE || own(id);
  const stale = [];
  for (const picture of bench.pictures) {
    const guesses = picture.guesses.filter(([id]) => exists(id));
    const isNew = picture.id in labels && (changed || labels[picture.id] !== picture.mine);
    if (isNew) Object.assign(picture, { mine: labels[picture.id], looks_like: null });
    if (isNew || guesses.length < picture.guesses.length) stale.push(picture.id);
    picture.guesses = guesses;
  }
  bench.repaint(changed ? stale : null);
}
