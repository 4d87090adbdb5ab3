// Taking the work out: as a table, folders, tags or a model.
import { ask, field, tickBox } from "../../components/dialog.js";
import { button, download, fill, make, refill } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { call, transfer } from "../api.js";
import { heading, latestOnly, link, sheet } from "../layout.js";
import { store } from "../store.js";
import { tableBox } from "./head-start.js";
import { tuning } from "./tuning.js";

// Each way out is given { unchecked, folder, count }, and `done` to say what came of it.

async function saveTable({ unchecked }, done) {
  const name = `${store.now.title} labels.csv`;
  download(await (await transfer("table", { unchecked })).blob(), name);
  done(`Downloaded ${name}.`);
}

async function saveModel(_, done) {
  const name = `${store.now.title}.shotfit`;
  download(await (await transfer("model")).blob(), name);
  done(`Downloaded ${name}. To label other pictures with it: shotfit predict "${name}" FOLDER`);
}

function sort({ unchecked, folder }, done) {
  const [place, links] = [make("input", { value: folder, required: true }), make("input")];
  ask({
    title: "Sort into folders",
    body: [
      field("A new folder", place, "Pictures without a class go into a folder called “unsure”."),
      tickBox(links, "Make links, which take no room. Editing one edits the original."),
      make("progress.task", { ariaLabel: "Sorted", hidden: true }),
    ],
    verb: "Sort",
    async act() {
      const counts = await call("sort_into", { folder: place.value, link: links.checked, unchecked });
      const part = ([outcome, count]) =>
        outcome === "filed" ? counted(count, links.checked ? "link" : "picture") : `${number(count)} ${outcome}`;
      const parts = Object.entries(counts).map(part);
      done(`Sorted into ${place.value}: ${parts.join(", ")}.`);
    },
  });
}

function tagFiles({ unchecked, count }, done) {
  const words =
    `${counted(count, "picture")} will get a keyword, in a small .xmp file beside each. ` +
    "The pictures themselves are not touched, and keywords that you already have are kept.";
  ask({
    title: "Tag the pictures",
    body: [make("p", {}, words), make("progress.task", { ariaLabel: "Tagged", hidden: true })],
    verb: "Tag",
    async act() {
      const { tagged, failed } = await call("tag_files", { unchecked });
      const reasons = Object.values(failed);
      const rest = reasons.length ? ` ${number(reasons.length)} could not be: ${reasons[0]}` : "";
      done(`Tagged ${counted(tagged, "picture")}.${rest}`);
    },
  });
}

function tagCatalogue({ unchecked }, done) {
  const [box, column] = [tableBox(), make("input")];
  ask({
    title: "Add the labels to your catalogue",
    body: [
      field("A spreadsheet or CSV file", box, "With a row for each picture. You get a copy: it is not changed."),
      field("Heading of the file names", column, "Leave it empty if it is “image”, “file” or the like."),
    ],
    verb: "Make the copy",
    async act() {
      const [file] = box.files;
      const response = await transfer("tagged", { unchecked, image: column.value.trim() }, file);
      const name = file.name.replace(/(\.[^.]*)?$/, " labelled$1");
      const [labelled, unmatched] = ["x-labelled", "x-unmatched"].map((n) => +response.headers.get(n));
      download(await response.blob(), name);
      const rest = unmatched ? ` ${counted(unmatched, "row")} named no picture of this archive.` : "";
      done(`Downloaded ${name}, with a label in ${counted(labelled, "row")}.${rest}`);
    },
  });
}

const WAYS = [
  ["A table of labels", "A row for each file, for any spreadsheet.", "Download the table", saveTable],
  ["Your catalogue", "A copy of your own spreadsheet, with the labels added.", "Choose a file", tagCatalogue],
  ["Folders", "A copy of each picture, in a folder for its class.", "Sort into folders", sort],
  ["Keywords", "A small file beside each picture, for Lightroom, digiKam and darktable.", "Tag the pictures", tagFiles],
  ["The model", "To label more pictures later, without teaching again.", "Save the model", saveModel],
];

function way([title, words, verb, go], terms) {
  const result = make("p.result", { role: "status" });
  const start = button("", async () => {
    start.ariaBusy = true;
    try {
      await go(terms(), (text) => fill(result, text));
    } finally {
      start.ariaBusy = null;
    }
  });
  const about = make("div.words", {}, make("h3", {}, title), make("span.soft", {}, words));
  return make("li", {}, about, fill(start, verb), result);
}

function standing({ check, sentence, has_model, advice }) {
  const promise = sentence ? [make("p.panel.sentence", { id: "sentence" }, sentence)] : [];
  if (check && !check.verdict) {
    const words = `Your check is unfinished, at ${number(check.answered)} of ${counted(check.count, "answer")}. `;
    return [...promise, make("p.notice", {}, words, link("", "#check", "Back to the check"))];
  }
  if (sentence || !has_model || advice === "done") return promise;
  const words = "Nobody has checked how right the model’s labels are. ";
  return [make("p.notice", {}, words, link("", "#check", "Check them"))];
}

export function finish() {
  let [outlook, shownFor] = [null, null];
  const box = make("input", { checked: !store.now.sentence, onchange: paint });
  const [top, extra, summary] = [make("div"), make("span"), make("p", { id: "summary" })];
  const choice = tickBox(box, extra);
  const count = () => (box.checked ? outlook.with_unchecked : outlook.assured);
  const terms = () => ({ unchecked: box.checked, folder: outlook.folder, count: count() });
  const ways = make("ul.panel.ways", { hidden: true }, WAYS.map((each) => way(each, terms)));

  function paint() {
    const more = outlook.with_unchecked - outlook.assured;
    [choice.hidden, ways.hidden] = [!more, false];
    extra.textContent = `Include ${counted(more, "label")} that the model is sure of, marked “unchecked” in tables`;
    fill(summary, make("b", {}, `${number(count())} of ${counted(outlook.files, "file")}`), " will get a class.");
  }

  const load = latestOnly(ways, () => call("outlook"), (found) => paint((outlook = found)));
  const offer = tuning();
  choice.hidden = true;
  const title = heading("Take your labels with you", "Your pictures are never moved or changed.");
  return {
    element: sheet(title, top, make("div.stacked", {}, summary, choice), ways, offer.element),
    update() {
      const { now } = store;
      refill(top, [now.check, now.sentence, now.has_model], () => standing(now));
      offer.update();
      for (const bar of document.querySelectorAll("progress.task")) {
        bar.hidden = !now.task;
        if (now.task?.[1]) bar.value = now.task[0] / now.task[1];
      }
      if (now.is_reading) {
        [ways.hidden, choice.hidden, shownFor] = [true, true, null];
        const reading = "Some pictures are still being read. You can finish when they all are.";
        fill(summary, now.is_tuned ? "You can finish when the tuning is done." : reading);
      } else if (shownFor !== now.revision) {
        shownFor = now.revision;
        load();
      }
    },
  };
}
