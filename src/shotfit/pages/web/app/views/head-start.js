// Bringing in what comes from elsewhere: class names, folders, a table or a colleague's answers.
import { ask, field } from "../../components/dialog.js";
import { button, fill, make } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { call } from "../api.js";
import { nouns } from "../fields.js";
import { follow, outcome, upload } from "../jobs.js";
import { decide, refresh, store } from "../store.js";
import { namesIn } from "../names.js";
import { encodingChoice, startFrom, tableBox } from "./preview.js";

export function addClasses(afterwards = () => {}) {
  const names = make("textarea", { rows: 7, required: true, dir: "auto" });
  const file = Object.assign(tableBox(), { required: false });
  const encoding = make("div", { hidden: true });
  let descriptions = null;
  async function read(chosen) {
    const problem = Object.assign(dialog.querySelector(".problem"), { textContent: "" });
    try {
      const typed = names.value.split("\n").filter((name) => name && !Object.hasOwn(descriptions ?? {}, name));
      descriptions = await call("class_list", { upload: await upload(file.files[0]), encoding: chosen });
      names.value = [...typed, ...Object.keys(descriptions)].join("\n");
    } catch (error) {
      problem.textContent = error.message;
    }
  }
  file.onchange = async () => {
    encoding.hidden = !file.files.length;
    if (encoding.hidden) return;
    fill(encoding, encodingChoice(await call("encodings"), read));
    await read();
  };
  const hint = "The model makes first guesses from English names. For other languages, choose another Model in Settings.";
  const dialog = ask({
    title: `Add ${nouns().many}`,
    body: [field("One name on each line", names, hint), field("Or fill them in from a list", file), encoding],
    verb: "Add",
    act() {
      const values = { names: namesIn(names) };
      const added = descriptions ? call("add_described", { ...values, descriptions }).then(refresh) : decide("add_classes", values);
      return added.then(afterwards);
    },
  });
}

async function reportAnswers(who, { taken, agreed, disagreed, repeated, lost, held }) {
  const lines = [
    taken && `Now labelled under this name: ${counted(taken, "picture")}.`,
    agreed && `The same as a label that was there: ${number(agreed)}.`,
    disagreed && `Different from a label that was there, which stays until you settle it: ${number(disagreed)}.`,
    repeated && `Taken before: ${number(repeated)}.`,
    lost && `No longer in the archive: ${number(lost)}.`,
    held && `Held back, because your check may ask about them: ${number(held)}. Give the file again after it.`,
  ];
  await refresh();
  const settle = disagreed ? { dismiss: "Later", verb: "See the disagreements", act: () => (location.hash = `teach?way=again&at=${store.now.revision}`) } : {};
  ask({ title: `Answers from ${who}`, body: lines.filter(Boolean).map((line) => make("p", {}, line)), ...settle });
}

export function colleague() {
  const isCheck = store.now.check?.passed === null;
  const [file, who, result] = [tableBox(), make("input", { required: true, dir: "auto" }), make("div.outcome", { role: "status" })];
  result.dataset.job = "page";
  const save = button("", async () => {
    save.ariaBusy = true;
    const job = await call("save_page").then(follow).finally(() => (save.ariaBusy = null));
    fill(result, outcome(job));
  });
  const holds = isCheck ? "the check’s next pictures, and none of the model’s guesses" : "the pictures most worth labelling now";
  const dialog = ask({
    title: "Ask a colleague",
    body: [
      make("p", {}, `Send them a page that holds ${holds}. They need only a browser.`),
      fill(save, "Download the page"),
      result,
      field("The file that they send back", file),
      field("Their name", who, "Their answers never replace a label that is there."),
    ],
    verb: "Take their answers",
    async act() {
      const counts = await call("take_answers", { upload: await upload(file.files[0]), who: who.value });
      dialog.close();
      await reportAnswers(who.value, counts);
    },
  });
}

const showGuesses = () => store.now.classes.length > (store.now.field.multiple ? 0 : 1) && (location.hash = "teach?way=questions");

const SOURCES = [
  ["Names", "A list of classes, typed or from a file", () => addClasses(showGuesses)],
  ["Folders", "The names of the folders that the pictures are in", () => startFrom("folders", showGuesses)],
  ["A table", "The columns of a catalogue", () => startFrom("table", showGuesses)],
  ["Keywords", "Those that a photo program has given the pictures", () => startFrom("keywords", showGuesses)],
];

export function headStart() {
  return make(
    "div.head-start",
    { role: "group", ariaLabel: "A head start" },
    make("span.soft", {}, "Or start from"),
    SOURCES.map(([name, title, go]) => Object.assign(button("", go, name), { title })),
  );
}

export function bringIn() {
  const row = ([name, words, go]) =>
    make("li", {}, make("span.about", {}, words), button("", () => (dialog.close(), go()), name));
  const dialog = ask({ title: "Bring in labels", body: [make("ul.rows", {}, SOURCES.map(row))], dismiss: "Cancel" });
}
