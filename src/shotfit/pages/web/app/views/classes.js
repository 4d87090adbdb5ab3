import { ask, field } from "../../components/dialog.js";
import { button, make, named, refill } from "../../components/dom.js";
import { byName, counted, number } from "../../components/format.js";
import { allLevels, lastLevel } from "../../components/hierarchy.js";
import { KEYS } from "../../components/keys.js";
import { thumbnail } from "../../components/thumbnail.js";
import { tell } from "../../components/toast.js";
import { call, pictureOf } from "../api.js";
import { deskOf } from "../desk.js";
import { hasSeveralFields, nouns } from "../fields.js";
import { heading, latestOnly, link, sheet } from "../layout.js";
import { decide, store } from "../store.js";
import { fieldList } from "./field-list.js";
import { addClasses, bringIn } from "./head-start.js";

const sorted = () => store.now.classes.toSorted((a, b) => byName(a.label, b.label));

async function change(name, { id }, values) {
  const { revision } = store.now;
  await decide(name, { class_id: id, ...values });
  if (store.now.revision > revision) tell(`${store.now.to_undo.title}. ${KEYS.undo} undoes it.`);
}

function rename(own) {
  const name = make("input", { value: own.label, required: true, dir: "auto" });
  ask({
    title: `Rename “${own.label}”`,
    body: [field("New name", name, `In any language. Your labels stay. The model reads the new name, unless you have described the ${nouns().one}.`)],
    verb: "Rename",
    act: () => change("rename", own, { name: name.value }),
  });
  name.select();
}

function describe(own) {
  const text = make("input", { value: own.text, dir: "auto" });
  const hint = "A few words, such as “magpies on a plum branch”. It helps most while examples are few.";
  ask({
    title: `Describe “${own.label}”`,
    body: [field("What do its pictures show?", text, hint)],
    verb: "Save",
    act: () => change("describe", own, { text: text.value }),
  });
  text.select();
}

export function merge(own, likely) {
  const desk = deskOf();
  const others = [...sorted().filter(({ id }) => id !== own.id).map(({ id }) => id), ...(desk.multiple ? [] : [desk.none])];
  const into = make("select", {}, others.map((id) => new Option(allLevels(desk.nameOf(id)), id, false, id === likely)));
  ask({
    title: `Merge “${own.label}”`,
    body: [field("Into", into, `That ${nouns().one} gets the ${counted(own.mine, "picture")} that you labelled.`)],
    verb: "Merge",
    act: () => change("merge", own, { into: Number(into.value) }),
  });
}

function remove(own) {
  const words = `${store.now.multiple ? "The keyword" : "Your label"} comes off ${counted(own.mine, "picture")}. No file is touched.`;
  ask({
    title: `Remove “${own.label}”?`,
    body: [make("p", {}, `${words} This can be undone.`)],
    verb: "Remove",
    isRisky: true,
    act: () => change("remove", own),
  });
}

const ACTIONS = { Rename: rename, Describe: describe, Merge: merge, Remove: remove };

function description({ label, text, is_unread }) {
  if (is_unread) return make("span.hint", {}, "The model cannot read this. A short description in English helps.");
  return text !== label.replaceAll("_", " ") && make("span.soft", {}, `Described as “${text}”`);
}

function finding(found, { id, unasked }) {
  if (store.now.multiple) {
    const words = unasked ? `Not asked of ${counted(unasked, "picture")} that you labelled. ` : found && found.verdict !== "not assured" && `${found.sentence} `;
    return make(unasked || found?.verdict === "weak" ? "span.hint" : "span.soft", {}, words, link("", `#teach?way=wall&class=${id}`, "Go through it"));
  }
  if (!found || !(found.assured + found.left)) return null;
  const wall = link("", `#teach?way=wall&class=${found.class_id}`, "Go through it");
  return make(found.verdict === "weak" ? "span.hint" : "span.soft", {}, found.verdict !== "not assured" && `${found.sentence} `, wall);
}

function name({ label }) {
  const last = lastLevel(label);
  if (!store.now.multiple || last === label) return named(label);
  return make("span.label", { dir: "auto" }, make("span.soft", {}, allLevels(label).slice(0, -last.length)), last);
}

function row(own, found) {
  const actions = Object.entries(ACTIONS).map(([verb, open]) => {
    const action = button(".quiet", () => open(own), verb);
    return Object.assign(action, { id: `${verb}-${own.id}`, ariaLabel: `${verb} ${own.label}` });
  });
  const sizes = `${counted(own.pictures, "picture")}, ${number(own.mine)} labelled by you`;
  return make(
    "li",
    {},
    own.example ? thumbnail(pictureOf({ id: own.example, path: "" })) : make("span.blank"),
    make("div.words", {}, name(own), description(own), link("", `#browse?class=${own.id}`, sizes), finding(found, own)),
    make("div.actions", {}, actions),
  );
}

export function classes() {
  const list = make("ul.panel.class-list");
  const words = store.now.multiple ? "A picture can have any number of these, or none." : "The kinds of picture that you tell apart.";
  const title = heading(nouns().title, `${words} Every change can be undone.`);
  const fields = fieldList();
  const add = make("div.toolbar", {}, fields.shortcut, button("", bringIn, "Bring in labels"), button(".primary", () => addClasses(), `Add ${nouns().many}`));
  const none = () => make("li.empty", {}, "There are none yet. Add some, or name pictures in Teach.");
  let [findings, shownFor] = [[], null];
  const load = latestOnly(make("div"), () => call("findings"), (found) => update((findings = found)));
  function update() {
    const { now } = store;
    const state = `${now.revision} ${now.pictures}`;
    if (now.has_model && !now.is_reading && shownFor !== state) load((shownFor = state));
    if (document.querySelector("dialog[open]")) return; // It gives the focus back to its button.
    const focused = document.activeElement.id;
    const rows = () => sorted().map((own) => row(own, findings.find(({ class_id }) => class_id === own.id)));
    refill(list, [now.classes, findings], () => (now.classes.length ? rows() : [none()]));
    fields.update();
    title.firstChild.textContent = nouns().title + (hasSeveralFields() ? ` of “${now.field.name}”` : "");
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
  return { element: sheet(make("div.toolbar.lead", {}, title, add), list, ...fields.elements), update };
}
