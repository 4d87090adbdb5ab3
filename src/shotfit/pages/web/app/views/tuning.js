// The offer to tune the model, and how far that has come.
import { ask } from "../../components/dialog.js";
import { button, make, refill } from "../../components/dom.js";
import { counted } from "../../components/format.js";
import { call } from "../api.js";
import { readingWords } from "../status.js";
import { refresh, store } from "../store.js";

const untune = () => call("tune", { is_wanted: false }).then(refresh);

function confirm() {
  const { pictures, assured } = store.now;
  const paragraphs = [
    `The model studies your labelled pictures for a few minutes. Then it reads all ` +
      `${counted(pictures, "picture")} again, which takes as long as it did the first time.`,
    assured && "The labels that a check has assured stay as they are. The rest need a new check.",
    "Your own labels stay as they are. Teach first: a new label sets the tuning aside.",
  ];
  ask({
    title: "Tune the model",
    body: paragraphs.filter(Boolean).map((words) => make("p", {}, words)),
    verb: "Tune",
    act: () => call("tune").then(refresh),
  });
}

function state({ is_tuned, is_reading, progress }) {
  if (!is_tuned) {
    const words = "It can help where your classes look alike. The whole archive is then read again.";
    return ["Fewer mistakes, if you can wait", words, "Tune the model", confirm];
  }
  if (is_reading) return ["Tuning", readingWords(progress), "Stop", untune];
  return ["The model is tuned", "A new label sets the tuning aside.", "Go back to the quick model", untune];
}

export function tuning() {
  const [title, words, action] = [make("h3"), make("span.soft"), make("span")];
  const row = make("li", {}, make("div.words", {}, title, words), action);
  const element = make("ul.panel.ways", { id: "tuning" }, row);
  return {
    element,
    update() {
      const { now } = store;
      const [heading, text, verb, act] = state(now);
      element.hidden = !now.is_tuned && (now.is_reading || now.classes.filter((c) => c.mine).length < 2);
      [title.textContent, words.textContent] = [heading, text];
      refill(action, verb, () => [button("", act, verb)]);
    },
  };
}
