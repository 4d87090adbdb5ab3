// A head start, shown as it was read before any of it is taken.
import { field, tickBox } from "../../components/dialog.js";
import { button, fill, make, named } from "../../components/dom.js";
import { counted, fileName, loose, number } from "../../components/format.js";
import { ask } from "../../components/question.js";
import { tell } from "../../components/toast.js";
import { call } from "../api.js";
import { outcome, progressBar, upload, waitFor } from "../jobs.js";
import { refresh, showField, store } from "../store.js";

/**
 * @typedef {"table" | "folders" | "keywords"} Kind
 * @typedef {{name: string, count: number, into: string | null, flag: string, like: string, why: string}} Name
 * @typedef {{column: string, field: string, multiple: boolean | null, classes: Record<string, string | null>}} Choice
 * @typedef {{name: string, filled: number, distinct: number, examples: string[]}} Column
 *
 * @typedef {object} Taken What a chosen column would give.
 * @property {string} column
 * @property {string} field
 * @property {boolean} multiple
 * @property {number} pictures
 * @property {number} guesses
 * @property {number} conflict_count
 * @property {{file: string, labels: string[]}[]} conflicts
 * @property {Name[]} classes
 *
 * @typedef {object} Preview
 * @property {string} encoding
 * @property {string[]} sheets
 * @property {string} sheet
 * @property {string} image
 * @property {string[]} headings
 * @property {number} rows
 * @property {number} matched
 * @property {number} unmatched_count
 * @property {{line: number, name: string, reason: string}[]} unmatched
 * @property {string[]} notes
 * @property {Column[]} columns
 * @property {Taken[]} fields
 *
 * @typedef {object} Source
 * @property {Kind} kind
 * @property {number} [upload]
 * @property {number} [reading]
 * @property {string} [image]
 * @property {string} [sheet]
 * @property {string} [encoding]
 * @property {Choice[]} [choices]
 */

const TITLES = {
  table: "Start from a table",
  folders: "Start from your folders",
  keywords: "Start from the pictures’ keywords",
};
const AT_ONCE = 100; // names

/**
 * @param {string} column
 * @returns {Choice}
 */
const chosen = (column) => ({ column, field: "", multiple: null, classes: {} });

export const tableBox = () =>
  make("input", { type: "file", required: true, accept: ".csv,.tsv,.txt,.xlsx,.xlsm" });

/**
 * @param {[string, string][]} options Each value with its words.
 * @param {string} current
 * @param {(value: string) => unknown} onChange
 * @returns {HTMLSelectElement}
 */
function select(options, current, onChange) {
  const made = make(
    "select",
    { onchange: () => onChange(made.value) },
    options.map(([value, words]) => make("option", { value, selected: value === current }, words)),
  );
  return made;
}

/**
 * @param {Record<string, string>} encodings
 * @param {(encoding?: string) => unknown} onChange
 * @param {string} [current]
 */
export const encodingChoice = (encodings, onChange, current = "") =>
  field(
    "Encoding",
    select([["", "Found by itself"], ...Object.entries(encodings)], current, (value) =>
      onChange(value || undefined),
    ),
    "Choose another if names look garbled.",
  );

/**
 * @param {string} title
 * @param {number} total
 * @param {string[]} lines
 */
function some(title, total, lines) {
  const rest = total > lines.length ? [`and ${number(total - lines.length)} more`] : [];
  const items = [...lines, ...rest].map((line) => make("li", {}, line));
  return (
    total > 0 && make("details", {}, make("summary", {}, title), make("ul", { tabIndex: 0 }, items))
  );
}

/**
 * A lone column goes into the field that is on the screen, unless its heading makes a better name.
 * @param {Taken} taken
 * @param {Kind} kind
 */
function firstField({ field: heading, multiple }, kind) {
  /** @type {{field: {name: string, multiple: boolean}, fields: {name: string}[], classes: unknown[]}} */
  const now = /** @type {any} */ (store.now);
  const isUnused = now.field.name === "label" && !now.classes.length;
  const hasOwn = now.fields.some((own) => loose(own.name) === loose(heading));
  const fits = now.field.multiple === multiple && !hasOwn && (kind === "folders" || !isUnused);
  return fits ? now.field.name : heading;
}

/**
 * One name as it was read, with the class that it becomes.
 * @param {Name} own
 * @param {Choice} choice
 * @param {() => void} onChange
 */
function nameRow(own, choice, onChange) {
  const shown = own.name || "(empty)";
  const box = make("input", { checked: own.into !== null, onchange: change });
  const into = make("input", {
    value: own.into ?? own.name,
    dir: "auto",
    ariaLabel: `Class for ${shown}`,
    oninput: change,
    hidden: !own.name,
    disabled: own.into === null,
  });
  function change() {
    own.into = box.checked ? into.value.trim() || own.name : null;
    into.disabled = !box.checked;
    choice.classes = { ...choice.classes, [own.name]: own.into };
    onChange();
  }
  function merge() {
    box.checked = true;
    into.value = own.like;
    change();
  }
  const canMerge = Boolean(own.like) && own.into !== own.like;
  const why = make(
    "small",
    {},
    own.why,
    canMerge && button(".quiet", merge, `Make it “${own.like}”`),
  );
  return make(
    "li",
    {},
    tickBox(box, named(shown)),
    make("span.count", {}, number(own.count)),
    into,
    own.why ? why : null,
  );
}

/**
 * @param {Taken} taken
 * @param {Choice} choice
 * @param {() => unknown} reload
 */
function takenColumn(taken, choice, reload) {
  const name = make("input", { value: choice.field, required: true, dir: "auto" });
  name.oninput = () => Object.assign(choice, { field: name.value });
  const kinds = /** @type {[string, string][]} */ ([
    ["", "One class"],
    ["yes", "Any number of keywords"],
  ]);
  const kind = select(kinds, taken.multiple ? "yes" : "", (value) => {
    Object.assign(choice, { multiple: Boolean(value), classes: {} });
    reload();
  });
  kind.id = `kind-${taken.column}`;
  const total = make("p.total", { role: "status" });
  function count() {
    const kept = taken.classes.filter((own) => own.into);
    const classes = new Set(kept.map((own) => loose(own.into))).size;
    const words = taken.multiple
      ? counted(classes, "keyword")
      : counted(classes, "class", "classes");
    const guesses = taken.guesses
      ? ` ${counted(taken.guesses, "guess", "guesses")} of a model will be left out.`
      : "";
    total.textContent = `${counted(
      kept.reduce((sum, own) => sum + own.count, 0),
      "label",
    )} in ${words}.${guesses}`;
  }
  const waiting = taken.classes.toSorted((a, b) => Number(!a.why) - Number(!b.why));
  const list = make("ul.names");
  const more = button(".quiet", showMore);
  function showMore() {
    list.append(...waiting.splice(0, AT_ONCE).map((own) => nameRow(own, choice, count)));
    Object.assign(more, {
      hidden: !waiting.length,
      textContent: `Show more of the other ${number(waiting.length)}`,
    });
  }
  showMore();
  count();
  const heads = ["As it was read", "Pictures", "Becomes"].map((words) => make("small", {}, words));
  const conflicts = some(
    `${counted(taken.conflict_count, "picture")} with two classes will be left out`,
    taken.conflict_count,
    taken.conflicts.map(({ file, labels }) => `${fileName(file)}: ${labels.join(", ")}`),
  );
  const how = make(
    "div.side-by-side",
    {},
    field("Into the field", name),
    field("A picture has", kind),
  );
  return [how, make("div.heads", { ariaHidden: true }, heads), list, more, total, conflicts];
}

/**
 * @param {Kind} kind
 * @param {() => unknown} [afterwards]
 */
export async function startFrom(kind, afterwards) {
  /** @type {Source} */
  let source = { kind };
  let loads = 0;
  /** @type {Record<string, string>} */
  const encodings = kind === "table" ? await call("encodings") : {};
  const [file, bar, shown] = [tableBox(), progressBar(false), make("div.preview")];
  const hint = "With a row for each picture. Nothing is taken until you have seen what it holds.";
  const dialog = ask({
    title: TITLES[kind],
    body: [kind === "table" && field("A spreadsheet or CSV file", file, hint), shown, bar.element],
    verb: "Take these labels",
    async act() {
      const job = await waitFor(await call("take", { source }), dialog, bar.show).finally(bar.show);
      await refresh();
      showField(job.value);
      await afterwards?.();
      if (job.notes.length) ask({ title: "Your labels are in", body: outcome(job) });
      else tell(job.words);
    },
  });
  dialog.classList.add("wide");
  const [problem, submit] = [".problem", ".primary"].map((own) => dialog.querySelector(own));
  submit.disabled = true;

  /** @param {Partial<Source> | Promise<Partial<Source>>} changes */
  async function load(changes = {}) {
    const own = ++loads;
    submit.disabled = true;
    problem.textContent = "";
    shown.ariaBusy = "true";
    try {
      source = { ...source, ...(await changes) };
      const { value } = await waitFor(await call("preview", { source }), dialog, bar.show);
      if (own === loads) paint(value);
    } catch (error) {
      if (own !== loads) return;
      problem.textContent = /** @type {Error} */ (error).message;
      if (!shown.hasChildNodes() && source.upload !== undefined) fill(shown, encoding());
    }
    if (own === loads) shown.ariaBusy = null;
    bar.show();
  }

  /** Other columns may be there once a table is read in another way. */
  const reread = (/** @type {Partial<Source>} */ changes) =>
    load({ ...changes, choices: undefined });

  function encoding() {
    const made = encodingChoice(
      encodings,
      (encoding) => reread({ encoding, image: "" }),
      source.encoding,
    );
    made.querySelector("select").id = "encoding";
    return made;
  }

  /** @param {Preview} preview */
  function reading({ sheets, sheet, headings, image, encoding: found }) {
    /**
     * @param {string} label
     * @param {string[]} names
     * @param {"sheet" | "image"} key
     * @param {string} current
     */
    function among(label, names, key, current) {
      const all = names.includes(current) ? names : [current, ...names];
      const made = select(
        all.map((own) => [own, own]),
        current,
        (value) => reread({ image: "", [key]: value }),
      );
      return field(label, Object.assign(made, { id: key }));
    }
    return make(
      "div.side-by-side",
      {},
      sheets.length > 1 && among("Sheet", sheets, "sheet", sheet),
      among("File names", headings, "image", image),
      Boolean(found) && encoding(),
    );
  }

  /** @param {Column} own */
  function column({ name, distinct, examples }) {
    const checked = source.choices?.some((own) => own.column === name);
    const box = make("input", { checked, id: `column-${name}` });
    box.onchange = () => {
      const others = (source.choices ?? []).filter((own) => own.column !== name);
      load({ choices: box.checked ? [...others, chosen(name)] : others });
    };
    const sample = `${number(distinct)} different: ${examples.join(", ")}`;
    return tickBox(box, make("b", {}, named(name)), make("small", {}, named(sample)));
  }

  /** @param {Taken} taken */
  function section(taken) {
    const choices = source.choices ?? [];
    const choice = choices.find((own) => own.column === taken.column);
    if (!choice) return null;
    choice.field ||= choices.length > 1 ? taken.field : firstField(taken, kind);
    const title = make("h3", { dir: "auto" }, taken.column);
    return make("section.column", {}, title, ...takenColumn(taken, choice, load));
  }

  /** @param {Preview} preview */
  function paint(preview) {
    const { rows, matched, unmatched, unmatched_count, notes, columns, fields } = preview;
    source.choices ??= fields.map((own) => chosen(own.column));
    const focused = document.activeElement?.id;
    const missed = some(
      `${counted(unmatched_count, "row")} did not match a picture`,
      unmatched_count,
      unmatched.map(({ line, name, reason }) => `Row ${line}, ${name}: ${reason}`),
    );
    const found = `Found ${counted(matched, "picture")}${kind === "table" ? ` in ${counted(rows, "row")}` : ""}.`;
    const what = kind === "folders" ? "level of folders" : "column";
    const guide = columns.length > 1 ? ` Tick each ${what} that you want as a field.` : "";
    fill(
      shown,
      kind === "table" && reading(preview),
      make("p", {}, make("b", {}, found), guide),
      columns.length > 0 && make("div.columns", {}, columns.map(column)),
      missed,
      notes.map((note) => make("p.notice", {}, note)),
      fields.map(section),
    );
    if (focused) document.getElementById(focused)?.focus();
    submit.disabled = !fields.some((own) => own.classes.length);
  }

  file.onchange = () => {
    shown.replaceChildren();
    source = { kind };
    submit.disabled = true;
    if (file.files.length) load(upload(file.files[0]).then((id) => ({ upload: id })));
  };
  const readKeywords = async () => ({
    reading: (await waitFor(await call("find_keywords"), dialog, bar.show)).id,
  });
  if (kind !== "table") load(kind === "keywords" ? readKeywords() : {});
}
