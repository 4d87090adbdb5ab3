import { button, byId, download, fill, form, kbd, make } from "../components/dom.js";
import { data } from "../components/embedded.js";
import { counted, number, tidy } from "../components/format.js";
import { iconButton } from "../components/icons.js";
import { historyKeys, listen, showKeys } from "../components/input.js";
import { KEYS } from "../components/keys.js";
import { complain, tell } from "../components/toast.js";
import { unreadableList } from "../components/unreadable.js";
import { Workbench } from "../components/workbench.js";
import { Choice } from "./choice.js";
import { canRedo, canUndo, change, redo, restore, undo, work } from "./decisions.js";
import { afterChange, isAnswer, isMultiple, typedKeywords } from "./keywords.js";
import { afterDownload, notices, unsaved } from "./notices.js";
import { catchUp, classCounts, examplesOf, isCorrected } from "./pictures.js";
import { isSample, isSearch, pictures } from "./pictures.js";
import { table } from "./table.js";

const desk = {
  isSearch,
  multiple: isMultiple,
  none: data.none,
  nameOf: (label) => label,
  classes: () =>
    [...classCounts().keys()].filter((id) => id !== data.none).map((id) => ({ id, label: id })),
  compare: (picture) => ({ nearest: [], examplesOf: (label) => examplesOf(label, picture) }),
  undo: () => goBackTo(undo()),
  decide(pairs) {
    const typed = typedKeywords(work.labels);
    change({ labels: pairs.map(([{ id }, label]) => [id, isMultiple ? afterChange(work.labels.get(id), label, typed) : label]) });
    paint(pairs.map(([{ id }]) => id));
    return { takeBack: () => paint(undo()) };
  },
};

const answers = () => [...work.labels].filter(([, label]) => isAnswer(label));

const matchName = () => work.name ?? data.classes[0][0];

/** All the matches of a search share one label, so they are renamed together. */
function rename() {
  const name = tidy(nameBox.value) || matchName();
  const confirmed = [...work.labels].filter(([, label]) => label === matchName());
  change({ name, labels: confirmed.map(([path]) => [path, name]) });
  choice.label &&= name;
  paint();
  bench.focus();
}

function goBackTo(paths) {
  paint();
  bench.reveal(paths);
}

function save() {
  const open = work.labels.size - answers().length;
  const warning = `Left out of the download: ${counted(open, "picture")} whose keywords you changed but did not confirm.`;
  if (!answers().length) return open && complain(warning);
  download(table(answers()), isSample || data.is_for_colleague ? "answers.csv" : "corrections.csv");
  afterDownload.hidden = false;
  if (open) complain(warning);
  else if (data.is_for_colleague) tell(afterDownload.textContent); // The notice may be scrolled away.
}

function paint(ids) {
  catchUp();
  bench.repaint(ids);
  choice.paint();
  const [checked, corrected] = [answers().length, pictures.filter(isCorrected).length].map(number);
  byId("progress").textContent = isSample
    ? `${checked} of ${number(pictures.length)} answered`
    : `${checked} checked, ${corrected} corrected`;
  [undoButton.disabled, redoButton.disabled] = [!canUndo(), !canRedo()];
  saveButton.disabled = !work.labels.size;
  unsaved.hidden = work.isKept;
  if (isSearch) nameBox.value = matchName();
}

function showChoice() {
  bench.show(choice.sections());
  showing.textContent = counted(bench.pictures.length, "picture");
  const isUnfiltered = choice.state === null && choice.label === null;
  unreadable.hidden = !data.unreadable.total || !(isUnfiltered || choice.state === "unreadable");
  if (document.activeElement !== choice.order) bench.focus();
}

const help = () => showKeys([KEYS.download, "Download your work"]);
const redoStep = () => goBackTo(redo());
const undoButton = iconButton("undo", `Undo (${KEYS.undo})`, desk.undo);
const redoButton = iconButton("redo", `Redo (${KEYS.redo})`, redoStep);
const saveButton = Object.assign(button(".primary", save, "Download", kbd(KEYS.download)), { id: "download" });
const nameBox = make("input", { id: "name", dir: "auto" });
const nameLabel = make("label", { htmlFor: "name" }, "Call the matches");
const renaming = form(".rename", rename, nameLabel, nameBox, make("button", {}, "Rename"));
const showing = make("h2", { id: "showing" });
const unreadable = unreadableList(data.unreadable.files, data.unreadable.total);
const choice = new Choice(showChoice);
const bench = new Workbench(desk, {
  above: [...notices, make("div.toolbar", {}, showing, isSearch && renaming, choice.order)],
  below: [unreadable],
});
bench.accept.hidden = isSample;

fill(byId("tools"), undoButton, redoButton, iconButton("keyboard", "Keys (?)", help), saveButton);
fill(byId("main"), choice.sidebar, bench.element);
listen(() => ({ ...historyKeys(desk.undo, redoStep), "mod+s": save, "?": help, ...bench.keys }));
// The page may be open in another tab.
window.onstorage = () => {
  restore();
  paint();
};
restore();
paint();
showChoice();
