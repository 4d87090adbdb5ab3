// The ways to take the work out: as a table, a catalogue, folders, keywords, a report or a model.
import { field, tickBox } from "../../components/dialog.js";
import { button, make } from "../../components/dom.js";
import { counted, fileName } from "../../components/format.js";
import { ask } from "../../components/question.js";
import { choose } from "../../home/chooser.js";
import { call } from "../api.js";
import { follow, progressBar, upload, waitFor } from "../jobs.js";
import { encodingChoice, tableBox } from "./preview.js";

/**
 * @typedef {object} Field Its part of the overview.
 * @property {number} id
 * @property {string} name
 * @property {boolean} multiple
 * @property {Record<"mine" | "none_of_these" | "skipped" | "assured" | "left" | "unreadable" | "total", number>} counts
 * @property {{step: string, sentence: string}} advice
 * @property {{passed: boolean | null, answered: number} | null} check
 * @property {string} sentence
 * @property {number} disputed
 *
 * @typedef {object} Outlook
 * @property {Record<number, {unchecked: number, folder: string, is_sorted: boolean}>} fields
 * @property {number} copies
 * @property {boolean | null} choice Whether to include unchecked labels, if the user has said.
 *
 * @typedef {{fields: Field[], unchecked: boolean, outlook: Outlook}} Terms
 * @typedef {{kind: string, title: string, words: string, verb: string, go: (terms: Terms) => unknown}} Way
 */

/** @param {Terms} terms */
const ofAll = ({ fields, unchecked }) => ({ fields: fields.map((own) => own.id), unchecked });

/**
 * Resolves once the job has begun. Its row in Finish tells the rest.
 * @param {string} name
 * @param {object} values
 * @param {number} [fieldId]
 */
async function begin(name, values, fieldId) {
  follow(await call(name, values, fieldId));
}

/** @param {Field[]} fields */
const fieldChoice = (fields) =>
  make(
    "select",
    {},
    fields.map(({ id, name }) => make("option", { value: id }, name)),
  );

/**
 * @param {string} name
 * @param {string} title
 */
const forOneField =
  (name, title) =>
  (/** @type {Terms} */ { fields }) => {
    const select = fieldChoice(fields);
    const act = () => begin(name, {}, Number(select.value));
    return fields.length > 1
      ? ask({ title, body: [field("Field", select)], verb: "Download", act })
      : act();
  };

/** @param {Terms} terms */
function sort({ fields, unchecked, outlook }) {
  const [select, links] = [fieldChoice(fields), make("input")];
  const place = make("input", { required: true, spellcheck: false, ariaLabel: "Into the folder" });
  const again = make(
    "p.notice",
    {},
    "You sorted into this folder before. It will be brought up to date.",
  );
  const offered = () => outlook.fields[Number(select.value)];
  place.oninput = () => {
    again.hidden = !(offered().is_sorted && place.value === offered().folder);
  };
  select.onchange = () => {
    place.value = offered().folder;
    place.oninput();
  };
  select.onchange();
  const elsewhere = () =>
    choose({
      title: "Where should the sorted folder go?",
      start: place.value.slice(0, -fileName(place.value).length),
      onFolder({ path, is_sorted }) {
        const slash = path.startsWith("/") ? "/" : "\\";
        const within = path.replace(/[\\/]$/, "") + slash + fileName(offered().folder);
        place.value = is_sorted ? path : within;
        again.hidden = !is_sorted;
      },
    });
  const control = make("div.joined", {}, place, button("", elsewhere, "Elsewhere"));
  ask({
    title: "Sort into folders",
    body: [
      fields.length > 1 && field("By the field", select),
      field("Into the folder", control, "Pictures not yet labelled go into “unsure” within it."),
      again,
      tickBox(links, "Make links, which take no room. Editing one edits the original."),
    ],
    verb: "Sort",
    act: () =>
      begin(
        "sort_into",
        { folder: place.value, link: links.checked, unchecked },
        Number(select.value),
      ),
  });
}

/** @param {Terms} terms */
async function tagFiles(terms) {
  const { raws, warning } = await call("before_tagging");
  const unedited = make("input");
  const words =
    "Each picture’s labels go into a small .xmp file beside it. The pictures themselves are not " +
    "touched, and the keywords, ratings and captions that they have are kept.";
  const groups = `Each field is a group of keywords: ${terms.fields.map((own) => own.name).join(", ")}.`;
  const lightroom = make(
    "div.notice.caution.stacked",
    {},
    make(
      "b",
      {},
      `If you use Lightroom: ${counted(raws, "RAW file has", "RAW files have")} no sidecar yet`,
    ),
    make("p", {}, warning),
    tickBox(unedited, "These RAW files have no edits in Lightroom"),
  );
  ask({
    title: "Tag the pictures",
    body: [
      make("p", {}, words),
      terms.fields.length > 1 && make("p", {}, groups),
      raws > 0 && lightroom,
    ],
    verb: "Tag",
    act: () => begin("tag_files", { ...ofAll(terms), unedited: unedited.checked }),
  });
}

/** @param {Terms} terms */
async function tagCatalogue(terms) {
  const [box, column, bar] = [tableBox(), make("input", { dir: "auto" }), progressBar(false)];
  /** @type {string | undefined} */
  let encoding;
  const more = make(
    "details.stacked",
    {},
    make("summary", {}, "If it is not understood"),
    field("File names", column, "The heading of the column that names the pictures."),
    encodingChoice(await call("encodings"), (chosen) => {
      encoding = chosen;
    }),
  );
  const hint = "With a row for each picture. You get a copy: it is not changed.";
  const dialog = ask({
    title: "Add the labels to your catalogue",
    body: [field("A spreadsheet or CSV file", box, hint), more, bar.element],
    verb: "Make the copy",
    async act() {
      const table = { upload: await upload(box.files[0]), image: column.value.trim(), encoding };
      try {
        await waitFor(await call("tag_catalogue", { ...ofAll(terms), ...table }), dialog, bar.show);
      } finally {
        bar.show();
        more.open = true;
      }
    },
  });
}

/** @type {Way[]} */
export const WAYS = [
  {
    kind: "table",
    title: "A table of labels",
    words: "A row for each file, for any spreadsheet.",
    verb: "Download the table",
    go: (terms) => begin("save_table", ofAll(terms)),
  },
  {
    kind: "catalogue",
    title: "Your catalogue",
    words: "A copy of your own spreadsheet, with the labels added.",
    verb: "Choose a file",
    go: tagCatalogue,
  },
  {
    kind: "sort",
    title: "Folders",
    words: "A copy of each picture, in a folder for its class.",
    verb: "Sort into folders",
    go: sort,
  },
  {
    kind: "tag",
    title: "Keywords",
    words: "A small file (a sidecar) beside each picture, for your photo program.",
    verb: "Tag the pictures",
    go: tagFiles,
  },
  {
    kind: "report",
    title: "A report",
    words: "A page to hand to others: the promise, each class, who checked and how.",
    verb: "Download the report",
    go: forOneField("save_report", "A report"),
  },
  {
    kind: "model",
    title: "The model",
    words: "For a colleague who labels other archives with shotfit’s commands.",
    verb: "Save the model",
    go: forOneField("save_model", "The model"),
  },
];
