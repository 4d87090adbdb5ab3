// The app's side of the workbench: decisions go to the project.
import { call, pictureOf } from "./api.js";
import { fieldWith, hasSeveralFields, stateNames } from "./fields.js";
import { decide, store, undo } from "./store.js";

const [NONE, SKIPPED] = [0, -1];

function answers(desk, pairs) {
  const sent = (to) => (to?.has ? { has: to.has, lacks: to.lacks, is_whole: to.isWhole } : to);
  const choices = Object.fromEntries(pairs.map(([{ id }, to]) => [id, sent(to)]));
  return { field: desk.field, choices, shown: desk.multiple ? desk.classes().map(({ id }) => id) : [] };
}

/** Saves [desk, pairs] of several fields as one step. */
export const decideAll = (steps) => decide("give", { answers: steps.map((step) => answers(...step)) });

/** A desk belongs to one field for good, so nothing decided on it can land in another. */
export function deskOf(field = store.now.field.id) {
  const classes = () => fieldWith(field)?.classes ?? [];
  const others = { [NONE]: stateNames(fieldWith(field)).none, [SKIPPED]: "Set aside" };
  const desk = {
    field,
    multiple: fieldWith(field).multiple,
    none: NONE,
    skipped: SKIPPED,
    awaited: "Kept for the check",
    undo,
    get title() {
      return hasSeveralFields() ? (fieldWith(field)?.name ?? "") : "";
    },
    nameOf: (id) => others[id] ?? classes().find((known) => known.id === id)?.label ?? "",
    classes: () =>
      classes().map(({ id, label, example }) => ({
        id,
        label,
        example: example && pictureOf({ id: example, path: label }),
      })),
    decide: (pairs) => decideAll([[desk, pairs]]),
    skip: (pictures) => decide("skip", { pictures: pictures.map(({ id }) => id) }, field),
    findSimilar: ({ id }) => (location.hash = `browse?like=${id}`),
    async compare({ id }) {
      const { nearest, by_class } = await call("compare", { picture: id }, field);
      return {
        nearest: nearest.map(pictureOf),
        examplesOf: (classId) => (by_class[classId] ?? []).map(pictureOf),
      };
    },
  };
  return desk;
}

/** Brings a workbench's labels up to date. Its guesses stay as the user has seen them. */
export async function catchUp(bench, changed) {
  const labels = changed ?? (await call("decisions", { pictures: bench.pictures.map((p) => p.id) }));
  const stale = [];
  for (const desk of bench.desks) {
    const known = new Set([NONE, ...desk.classes().map(({ id }) => id)]);
    for (const picture of bench.pictures) {
      const [answer, own] = [picture.fields?.[desk.field] ?? picture, labels[desk.field]?.[picture.id]];
      const guesses = answer.guesses.filter(([id]) => known.has(id));
      const isNew = own && (changed || own.mine !== answer.mine || (desk.multiple && !answer.objection));
      if (isNew) Object.assign(answer, { mine: own.mine, looks_like: null, objection: "" });
      if (desk.multiple) {
        const guessed = answer.keywords.guessed.filter((id) => known.has(id));
        answer.keywords = { ...(isNew ? own : answer).keywords, guessed };
      }
      if (isNew || guesses.length < answer.guesses.length) stale.push(picture.id);
      answer.guesses = guesses;
    }
  }
  bench.repaint(changed ? stale : null);
}
