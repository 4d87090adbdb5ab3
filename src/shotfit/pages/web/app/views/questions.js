// Guesses to correct, a screenful at a time: those most worth labelling, or those of one class.
// They stay put until the user moves on.
import { fieldsToAccept } from "../../components/answers.js";
import { button, fill, kbd, make, refill } from "../../components/dom.js";
import { counted } from "../../components/format.js";
import { KEYS } from "../../components/keys.js";
import { guessOf } from "../../components/picture.js";
import { tell } from "../../components/toast.js";
import { Workbench } from "../../components/workbench.js";
import { call, pictureOf, pictures } from "../api.js";
import { decideAll, deskOf } from "../desk.js";
import { classChoice, heading, latestOnly, link } from "../layout.js";
import { settled, store } from "../store.js";
import { headStart } from "./head-start.js";

const COUNT = 12;
const LEAST_HEIGHT = 110; // pixels, below which it is better to scroll

// Side by side, a wrong one stands out.
const byGuess = (a, b) => (guessOf(a) ?? 0) - (guessOf(b) ?? 0);

const whyNoMore = ({ states }) =>
  states.checking
    ? ["The other pictures are in your check. ", link("", "#check", "Answer them there")]
    : ["Done: no picture is left to ask about. ", link(".button.primary", "#finish", "Finish")];

function wording(desks, hasGuesses) {
  if (desks.length > 1) return ["Are these right, in every field?", "Click any line that is wrong, and choose its class. Then accept the rest."];
  if (desks[0].multiple) {
    return hasGuesses
      ? ["Are these all their keywords?", "Click a wrong keyword to take it off, or a picture to give it more. Then accept them."]
      : ["What do these show?", "Click a picture, and type a keyword. Give it as many as fit, or none."];
  }
  return hasGuesses
    ? ["Are these right?", "Click any that is wrong, and choose its class. Then accept the rest."]
    : ["What are these?", "Click some pictures, and name their class. With two classes, the model starts to guess."];
}

/** Makes the pictures lower, if the whole screenful then fits and can be accepted at once. */
function fit({ grid, scroller }) {
  grid.element.style.removeProperty("--picture-height");
  const bottoms = new Set(grid.cards.map((card) => card.element.getBoundingClientRect().bottom));
  const excess = Math.max(...bottoms) + 12 - scroller.getBoundingClientRect().bottom;
  const height = grid.cards[0]?.image.height - excess / bottoms.size;
  if (excess > 0 && height >= LEAST_HEIGHT) grid.element.style.setProperty("--picture-height", `${height}px`);
}

export const questions = (top) => asking(top, [deskOf()], "questions", "show");

export const questionsInAll = (top) => asking(top, store.now.fields.map(({ id }) => deskOf(id)), "questions_in_all", "show_in_all");

/** `next` and `again` are the calls that give new pictures, and those that an undo is about. */
function asking(top, desks, next, again) {
  const goOn = button(".primary.accept", accept);
  const title = make("div.toolbar.lead");
  const empty = make("p.empty", { hidden: true });
  const [{ field, multiple }] = desks;
  let isBlind = false;
  let wasLeft = null;
  const bench = new Workbench(desks[0], { above: [top, title], below: [empty], action: goOn, fields: desks, decideAll });
  const hasOffers = () => bench.grid.cards.some((card) => fieldsToAccept(card, desks).length);

  async function accept() {
    if (await bench.acceptShown()) await load();
  }

  function show(found) {
    const hasGuesses = found.some((picture) => picture.guesses.length);
    isBlind = desks.length === 1 && !store.now.has_model && !hasGuesses;
    fill(title, heading(...wording(desks, hasGuesses)), multiple && desks.length === 1 && !hasGuesses && headStart());
    bench.show([{ pictures: found.sort(byGuess) }]);
    [title.hidden, empty.hidden] = [!found.length, found.length > 0];
    bench.focusUnlessTyping();
    update();
    fit(bench);
  }

  function update() {
    // Names have been added, from which the model can make its first guesses.
    if (isBlind && store.now.has_model && !bench.picker.typed && !bench.grid.selected.length && store.now.classes.every((own) => !own.mine)) load((isBlind = false));
    // New pictures have been read, or a promise has been withdrawn.
    const left = store.now.fields.map(({ counts }) => counts?.left).join();
    if (wasLeft !== null && left !== wasLeft && !empty.hidden) load();
    wasLeft = left;
    refill(empty, store.now.states.checking > 0, () => whyNoMore(store.now));
    const words = hasOffers() ? "Accept all shown" : "Next pictures";
    if (goOn.firstChild?.textContent !== words) fill(goOn, words, kbd(KEYS.accept));
  }

  const fetchQuestions = () => settled().then(() => pictures(next, { count: COUNT }, field));
  const load = latestOnly(bench.scroller, fetchQuestions, show);
  load();
  return {
    bench,
    update,
    bringBack: async (ids) => show(await pictures(again, { pictures: ids.slice(0, 60) }, field)),
  };
}

/** The user clicks only the wrong ones. The rest are confirmed, and then those are asked about. */
export function wall(top, query) {
  const desk = deskOf();
  const { id: class_id, select: which } = classChoice(query, "Class to go through");
  let [isNaming, isSaving] = [false, false];

  const [goOn, title] = [button(".primary.accept", accept), make("div.grows")];
  const empty = make("p.empty", { hidden: true }, "No guess of this class is left. Choose another.");
  const bench = new Workbench(desk, { above: [top, make("div.toolbar.lead", {}, title, which)], below: [empty], action: goOn });
  const isOpen = (picture) => picture.mine === null;

  async function accept() {
    if (isSaving) return;
    if (isNaming) {
      await settled();
      return bench.pictures.some(isOpen) ? tell("Give each of these a class first, or skip it.") : load();
    }
    const right = bench.lookedAt()?.map((card) => card.picture).filter(isOpen);
    const wrong = bench.grid.selected.map((card) => card.picture).filter(isOpen);
    if (!right) return;
    isSaving = true;
    try {
      if (right.length) await desk.decide(right.map((picture) => [picture, class_id]));
    } finally {
      isSaving = false;
    }
    if (!wrong.length) return load();
    const unguessed = wrong.map((picture) => ({ ...picture, state: "unlabelled", guesses: [] }));
    show(unguessed, true, "Then what are these?", "Click some, and choose their class. Skip any that you cannot tell.");
  }

  function show(found, wantsNames, ...words) {
    isNaming = wantsNames;
    fill(title, heading(...words));
    fill(goOn, isNaming ? "Next pictures" : "The rest are right", kbd(KEYS.accept));
    bench.show([{ pictures: found }]);
    empty.hidden = found.length > 0;
    bench.focusUnlessTyping();
  }

  /** Only as many as fit the window, so that nobody has to scroll. */
  function showWall({ cards, total }) {
    const words = [
      `Click any that is not “${desk.nameOf(class_id)}”`,
      `${counted(total, "picture")} to go, the least sure first. `,
      cards.some(({ state }) => state === "assured") &&
        "Confirming assured ones can lower the promised share: as many mistakes are then possible among fewer.",
    ];
    show(cards.map(pictureOf), false, ...words);
    const floor = bench.scroller.getBoundingClientRect().bottom;
    const fitting = bench.grid.cards.filter((card) => card.element.getBoundingClientRect().bottom <= floor);
    show(bench.pictures.slice(0, Math.max(fitting.length, 2)), false, ...words);
  }

  const load = latestOnly(bench.scroller, () => settled().then(() => call("wall", { class_id }, desk.field)), showWall);
  if (class_id) load();
  else show([], false, "There are no classes yet", "Name some groups first.");
  return { bench, bringBack: load };
}
