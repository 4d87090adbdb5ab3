// Bringing in what comes from elsewhere: class names, folders, a table or a colleague's answers.
import { ask, field } from "../../components/dialog.js";
import { button, download, fill, make } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { tell } from "../../components/toast.js";
import { call, transfer } from "../api.js";
import { decide, refresh, store } from "../store.js";

export function addClasses(afterwards = () => {}) {
  const names = make("textarea", { rows: 7, required: true, dir: "auto" });
  ask({
    title: "Add classes",
    body: [field("One name on each line", names, "The model makes first guesses from English names.")],
    verb: "Add",
    act: () => decide("add_classes", { names: names.value.split("\n") }).then(afterwards),
  });
}

async function report({ labels, decided, lost, guessed }) {
  const parts = [
    `Took ${counted(labels, "label")}.`,
    decided && `${counted(decided, "picture")} had a label already.`,
    lost && `${counted(lost, "picture")} could not be read.`,
    guessed && `${counted(guessed, "guess", "guesses")} of a model were left out.`,
  ];
  await refresh();
  tell(parts.filter(Boolean).join(" "));
}

async function useFolders() {
  const names = await call("subfolders");
  const title = "Use your folders";
  if (!names.length) return ask({ title, body: [make("p", {}, "This archive has no subfolders.")] });
  const list = names.slice(0, 12).join(", ") + (names.length > 12 ? ` and ${names.length - 12} more` : "");
  ask({
    title,
    body: [
      make("p", {}, "Every picture in a subfolder gets that folder’s name as your label:"),
      make("p.notice", {}, list),
      make("p.soft", {}, "Do this only if those labels are right. It can be undone."),
    ],
    verb: "Use them",
    act: async () => report(await call("take_subfolders")),
  });
}

export const tableBox = () =>
  make("input", { type: "file", required: true, accept: ".csv,.tsv,.txt,.xlsx,.xlsm" });

function useTable() {
  const [file, image, label] = [tableBox(), make("input"), make("input")];
  const columns = () => ({ image: image.value.trim(), label: label.value.trim() });
  ask({
    title: "Use a table",
    body: [
      field("A spreadsheet or CSV file", file, "With a row for each picture: its file name and its label."),
      field("Heading of the file names", image, "Leave it empty if it is “image”, “file” or the like."),
      field("Heading of the labels", label, "Leave it empty if it is “label”, “class” or “category”."),
    ],
    verb: "Use it",
    act: async () => report(await (await transfer("labels", columns(), file.files[0])).json()),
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
  const [file, who, result] = [tableBox(), make("input", { required: true, dir: "auto" }), make("p.result", { role: "status" })];
  const save = button("", async () => {
    save.ariaBusy = true;
    const response = await transfer("page").finally(() => (save.ariaBusy = null));
    const name = `${store.now.title} ${isCheck ? "check" : "batch"}.html`;
    download(await response.blob(), name);
    fill(result, `Downloaded ${name}, with ${counted(+response.headers.get("x-pictures"), "picture")}.`);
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
      const counts = await (await transfer("answers", { who: who.value }, file.files[0])).json();
      dialog.close();
      await reportAnswers(who.value, counts);
    },
  });
}

export function headStart() {
  const showGuesses = () => store.now.classes.length > 1 && (location.hash = "teach?way=questions");
  return make(
    "div.head-start",
    { role: "group", ariaLabel: "A head start" },
    make("span.soft", {}, "Or start from"),
    button("", () => addClasses(showGuesses), "Names"),
    button("", useFolders, "Folders"),
    button("", useTable, "A table"),
  );
}
