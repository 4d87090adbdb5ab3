// The check's pictures, one at a time. The page is never told the model's guesses for them.
import { button, make } from "../../components/dom.js";
import { ask } from "../../components/dialog.js";
import { number } from "../../components/format.js";
import { Picker } from "../../components/picker.js";
import { call, pictures } from "../api.js";
import { desk } from "../desk.js";
import { heading, latestOnly } from "../layout.js";
import { refresh, store } from "../store.js";
import { colleague } from "./head-start.js";

const stop = () =>
  ask({
    title: "Give up the check",
    body: [make("p", {}, "It will assure nothing, and a later check will need more answers. Your answers are kept as labels. To take a break, just leave.")],
    verb: "Give up",
    act: () => call("stop").then(refresh),
  });

export function quiz() {
  let picture = null; // only while it is on the screen and unanswered
  let revision = null;

  const image = make("img", { alt: "The picture to answer for" });
  const [bar, place] = [make("progress", { ariaLabel: "Answered" }), make("span.count", { id: "place" })];
  const title = heading(
    "Which class is it?",
    "The model’s guess is hidden. If you cannot tell, say “None of these”. You can leave at any " +
      "time, and your answers are kept.",
  );
  const leave = () => title.firstChild.focus();
  const picker = new Picker(desk, { choose: answer, leave, hasExamples: true });
  const element = make(
    "div.quiz",
    {},
    make("figure", {}, image),
    make(
      "div.choices",
      {},
      make("div.toolbar", {}, bar, place),
      title,
      make("div.toolbar", {}, picker.form, picker.none),
      picker.chips,
      make("div.actions", {}, button(".quiet", colleague, "Ask a colleague"), button(".quiet", stop, "Give up")),
    ),
  );

  async function answer(choice) {
    if (!picture) return;
    const answered = picture;
    picture = revision = null; // Whether it is saved or not, the next overview asks again.
    await desk.decide([[answered, choice]]);
  }

  async function fetchNext() {
    const [next, ...later] = await pictures("to_answer");
    if (next) await make("img", { src: next.large }).decode().catch(() => {});
    for (const { large } of later) make("img", { src: large });
    return next;
  }

  const load = latestOnly(element, fetchNext, (next) => {
    picture = next;
    if (next) image.src = next.large;
  });

  return {
    element,
    get keys() {
      return picker.keys;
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
