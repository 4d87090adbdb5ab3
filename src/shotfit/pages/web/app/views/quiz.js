// The check's pictures, one at a time. The page is never told the model's guesses for them.
import { button, make } from "../../components/dom.js";
import { ask } from "../../components/dialog.js";
import { number } from "../../components/format.js";
import { KeywordAnswer } from "../../components/keyword-answer.js";
import { Picker } from "../../components/picker.js";
import { forget, GLANCE, hasSeen, watch } from "../../components/sight.js";
import { tell } from "../../components/toast.js";
import { call, pictures } from "../api.js";
import { deskOf } from "../desk.js";
import { heading, latestOnly } from "../layout.js";
import { refresh, settled, store } from "../store.js";
import { colleague } from "./head-start.js";

const stop = () =>
  ask({
    title: "Give up the check",
    body: [make("p", {}, "It will assure nothing, and a later check will need more answers. Your answers are kept as labels. To take a break, just leave.")],
    verb: "Give up",
    act: () => call("stop").then(refresh),
  });

export function quiz() {
  const desk = { ...deskOf(), isCheck: true };
  let picture = null; // only while it is on the screen and unanswered
  let revision = null;
  let shownId = null;

  const image = make("img", { alt: "The picture to answer for" });
  watch(image);
  const [bar, place] = [make("progress", { ariaLabel: "Answered" }), make("span.count", { id: "place" })];
  const title = heading(
    desk.multiple ? "Which keywords has it?" : "Which class is it?",
    desk.multiple ? "The model’s guesses are hidden. Choose all that fit. " : "The model’s guess is hidden. If you cannot tell, say “None of these”. ",
    "You can leave at any time, and your answers are kept.",
  );
  const isReady = () => Boolean(picture) && hasSeen(image, GLANCE);
  const bare = { ...desk, classes: () => desk.classes().map(({ id, label }) => ({ id, label })) };
  const keywords = desk.multiple && new KeywordAnswer(bare, { answer: (has) => answer({ has, lacks: [], isWhole: true }) });
  const picker = keywords ? keywords.picker : new Picker(desk, { choose: answer, isReady, hasExamples: true });
  const element = make(
    keywords ? "div.quiz.keywords" : "div.quiz",
    {},
    make("figure", {}, image),
    make(
      "div.choices",
      {},
      make("div.toolbar", {}, bar, place),
      title,
      make("div.toolbar", {}, picker.form, picker.none),
      picker.chips,
      keywords && keywords.done,
      make("div.actions", {}, button(".quiet", colleague, "Ask a colleague"), button(".quiet", stop, "Give up")),
    ),
  );

  /** `isTyped` is not given for a shortcut. */
  function answer(choice, isTyped) {
    // This is no refusal, which would put the name back in the box for the next to be joined to.
    if (!isReady()) return tell("Nothing was answered: that picture has only just come into sight. Answer again.");
    const answered = picture;
    picture = revision = null; // Whether it is saved or not, the next overview asks again.
    if (!keywords && isTyped === undefined) shownId = null; // It may be the start of a name, as of “1950s”.
    const step = desk.decide([[answered, choice]]);
    return {
      takeBack() {
        picture = revision = shownId = null;
        step.takeBack();
        load(); // in place of one that is on its way, with the picture that came after
      },
    };
  }

  async function fetchNext() {
    await settled();
    const [next, ...later] = await pictures("to_answer", {}, desk.field);
    if (next) await make("img", { src: next.large }).decode().catch(() => {});
    for (const { large } of later) make("img", { src: large });
    return next;
  }

  const load = latestOnly(element, fetchNext, (next) => {
    picture = next;
    if (!next || next.id === shownId) return;
    // What was typed or chosen for another picture is not for this one.
    if (shownId) keywords ? keywords.reset() : picker.clear();
    [shownId, image.src] = [next.id, next.large];
    forget(image);
    if (!document.querySelector("dialog[open]")) picker.focus();
  });

  return {
    element,
    get keys() {
      return (keywords || picker).keys;
    },
    update() {
      const { answered, expected_more } = store.now.check;
      bar.value = answered / Math.max(1, answered + expected_more);
      place.textContent = `${number(answered)} answered, about ${number(expected_more)} to go`;
      picker.paint();
      if (revision === store.now.revision || store.failure) return;
      [picture, revision] = [null, store.now.revision];
      load();
    },
  };
}
