// Taking the work out: as a table, folders, tags, a report or a model.
import { ask, field, tickBox } from "../../components/dialog.js";
import { button, download, fill, make, refill } from "../../components/dom.js";
import { counted, number } from "../../components/format.js";
import { call, transfer } from "../api.js";
import { adviceLink, heading, latestOnly, link, sheet } from "../layout.js";
import { refresh, store } from "../store.js";
import { tableBox } from "./head-start.js";

// Each way out is given { unchecked, folder, count }, and `done` to say what came of it.

async function saveTable({ unchecked }, done) {
  const name = `${store.now.title} labels.csv`;
  download(await (await transfer("table", { unchecked })).blob(), name);
  done(`Downloaded ${name}.`);
}

async function saveReport(_, done) {
  const name = `${store.now.title} report.html`;
  download(await (await transfer("report")).blob(), name);
  done(`Downloaded ${name}. Open it in a browser to read or print it.`);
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
  ["A report", "A page to hand to others: the promise, each class, who checked and how.", "Download the report", saveReport],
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

function setRestAside() {
  const words = `No class is given to the ${counted(store.now.advice.left, "picture")} still to do, and you are not asked again.`;
  ask({
    title: "Set the rest aside",
    body: [make("p", {}, `${words} Browse lists them, and this can be undone.`)],
    verb: "Set them aside",
    act: () => call("set_rest_aside").then(refresh),
  });
}

function whatIsLeft({ check, advice, states }) {
  if (check?.passed === null) {
    return [`Your check is unfinished, after ${counted(check.answered, "answer")}. `, link("", "#check", "Back to the check")];
  }
  const parts = `${number(states.mine)} by hand, ${number(states.assured)} assured and ${number(states.skipped)} set aside`;
  if (advice.step === "done") return [make("b", {}, "The archive is finished: "), `${parts}.`];
  const choices = make("span.toolbar", {}, adviceLink(advice), button("", setRestAside, "Set the rest aside"));
  return [make("b", {}, `${counted(advice.left, "picture")} still to do. `), advice.sentence, choices];
}

function standing(now) {
  const disputes = [`A colleague disagrees with ${counted(now.disputed, "label")}. `, link("", "#teach?way=again", "Take a second look")];
  return [
    Boolean(now.sentence) && make("p.panel.sentence", { id: "sentence" }, now.sentence),
    make("p.notice", { id: "left" }, whatIsLeft(now)),
    now.disputed > 0 && make("p.notice.bad", {}, disputes),
  ];
}

export function finish() {
  let [outlook, shownFor] = [null, null];
  const box = make("input", { checked: !store.now.sentence, onchange: paint });
  const [top, extra, summary] = [make("div.stacked"), make("span"), make("p", { id: "summary" })];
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
  choice.hidden = true;
  const title = heading("Take your labels with you", "Your pictures are never moved or changed.");
  return {
    element: sheet(title, top, make("div.stacked", {}, summary, choice), ways),
    update() {
      const { now } = store;
      refill(top, [now.check, now.sentence, now.advice, now.disputed], () => standing(now));
      for (const bar of document.querySelectorAll("progress.task")) {
        bar.hidden = !now.task;
        if (now.task?.[1]) bar.value = now.task[0] / now.task[1];
      }
      if (now.is_reading) {
        [ways.hidden, choice.hidden, shownFor] = [true, true, null];
        fill(summary, "Some pictures are still being read. You can finish when they all are.");
      } else if (shownFor !== now.revision) {
        shownFor = now.revision;
        load();
      }
    },
  };
}
