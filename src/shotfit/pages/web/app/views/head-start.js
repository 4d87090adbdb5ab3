// Bringing in what the user already has: class names, folders or a table.
import { ask, field } from "../../components/dialog.js";
import { button, make } from "../../components/dom.js";
import { counted } from "../../components/format.js";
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
