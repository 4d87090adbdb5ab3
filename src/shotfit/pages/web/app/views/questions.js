// Guesses to correct, a screenful at a time: those most worth labelling, or those of one class.
// They stay put until the user moves on.
import { button, fill, kbd, make, refill } from "../../components/dom.js";
import { byName, counted } from "../../components/format.js";
import { guessOf, isOffered } from "../../components/picture.js";
import { tell } from "../../components/toast.js";
import { Workbench } from "../../components/workbench.js";
import { call, pictureOf, pictures } from "../api.js";
import { desk } from "../desk.js";
import { heading, latestOnly, link } from "../layout.js";
import { settled, store } from "../store.js";

const COUNT = 12;
const LEAST_LOOK = 1000; // milliseconds, so that a key pressed twice confirms no unseen wall

// Side by side, a wrong one stands out.
const byGuess = (a, b) => (guessOf(a) ?? 0) - (guessOf(b) ?? 0);

const whyNoMore = ({ states }) =>
  states.checking
    ? ["The other pictures are in your check. ", link("", "#check", "Answer them there")]
    : ["No picture is left to ask about. ", link("", "#finish", "Finish")];

export function questions(top) {
  const goOn = button(".primary.accept", accept);
  const title = make("div");
  const empty = make("p.empty", { hidden: true });
  const bench = new Workbench(desk, { above: [top, title], below: [empty], action: goOn });
  const hasOffers = () => bench.pictures.some(isOffered);

  async function accept() {
    if (bench.scroller.ariaBusy) return;
    bench.scroller.ariaBusy = true;
    try {
      await settled();
      if (hasOffers()) await bench.acceptShown();
    } finally {
      bench.scroller.ariaBusy = null;
    }
    if (!hasOffers()) await load();
  }

  function show(found) {
    const words = found.some((picture) => guessOf(picture) !== null)
      ? ["Are these right?", "Click any that is wrong, and choose its class. Then accept the rest."]
      : ["What are these?", "Click some pictures, and name their class. With two classes, the model starts to guess."];
    fill(title, heading(...words));
    bench.show([{ pictures: found.sort(byGuess) }]);
    [title.hidden, empty.hidden] = [!found.length, found.length > 0];
    bench.focusUnlessTyping();
    update();
  }

  function update() {
    refill(empty, store.now.states.checking > 0, () => whyNoMore(store.now));
    const words = hasOffers() ? "Accept all shown" : "Next pictures";
    if (goOn.firstChild?.textContent !== words) fill(goOn, words, kbd("A"));
  }

  const fetchQuestions = () => settled().then(() => pictures("questions", { count: COUNT }));
  const load = latestOnly(bench.scroller, fetchQuestions, show);
  load();
  return {
    bench,
    update,
    bringBack: async (ids) => show(await pictures("show", { pictures: ids.slice(0, 60) })),
  };
}

/** The user clicks only the wrong ones. The rest are confirmed, and then those are asked about. */
export function wall(top, query) {
  const classes = store.now.classes.toSorted((a, b) => byName(a.label, b.label));
  const class_id = (classes.find(({ id }) => id === Number(query.get("class"))) ?? classes[0])?.id;
  let [isNaming, shownAt] = [false, 0];

  const which = make("select", { ariaLabel: "Class to go through" }, classes.map(({ id, label }) => new Option(label, id, false, id === class_id)));
  which.onchange = () => (location.hash = `teach?way=wall&class=${which.value}`);
  const [goOn, title] = [button(".primary.accept", accept), make("div.grows")];
  const empty = make("p.empty", { hidden: true }, "No guess of this class is left. Choose another.");
  const bench = new Workbench(desk, { above: [top, make("div.toolbar.lead", {}, title, which)], below: [empty], action: goOn });
  const isOpen = (picture) => picture.mine === null;

  async function accept() {
    if (bench.scroller.ariaBusy || (!isNaming && performance.now() < shownAt + LEAST_LOOK)) return;
    const wrong = bench.grid.selected.map((card) => card.picture).filter(isOpen);
    const right = bench.grid.cards.filter((card) => !card.isSelected && bench.grid.isShown(card)).map((card) => card.picture);
    bench.scroller.ariaBusy = true;
    try {
      await settled();
      if (isNaming && bench.pictures.some(isOpen)) return tell("Give each of these a class first, or skip it.");
      if (right.some(isOpen)) await desk.decide(right.filter(isOpen).map((picture) => [picture, class_id]));
    } finally {
      bench.scroller.ariaBusy = null;
    }
    if (isNaming || !wrong.length) return load();
    const unguessed = wrong.map((picture) => ({ ...picture, state: "unlabelled", guesses: [] }));
    show(unguessed, true, "Then what are these?", "Click some, and choose their class. Skip any that you cannot tell.");
  }

  function show(found, wantsNames, ...words) {
    [isNaming, shownAt] = [wantsNames, performance.now()];
    fill(title, heading(...words));
    fill(goOn, isNaming ? "Next pictures" : "The rest are right", kbd("A"));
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

  const load = latestOnly(bench.scroller, () => settled().then(() => call("wall", { class_id })), showWall);
  if (classes.length) load();
  else show([], false, "There are no classes yet", "Name some groups first.");
  return { bench, bringBack: load };
}
