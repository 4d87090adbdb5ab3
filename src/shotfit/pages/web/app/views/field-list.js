// Adding, renaming and removing fields.
import { field as labelled } from "../../components/dialog.js";
import { button, make, named, refill } from "../../components/dom.js";
import { counted } from "../../components/format.js";
import { KEYS } from "../../components/keys.js";
import { ask } from "../../components/question.js";
import { tell } from "../../components/toast.js";
import { hasSeveralFields, nouns, now } from "../fields.js";
import { heading } from "../layout.js";
import { namesIn } from "../names.js";
import { decide, showField } from "../store.js";

/** @import { Field } from "../fields.js" */

const KINDS = [
  ["One class a picture", "Such as its technique, or its period."],
  ["Any number of keywords", "Such as all that a photograph shows."],
];

export function addField(multiple = false) {
  const name = make("input", { required: true, dir: "auto", value: multiple ? "keywords" : "" });
  const names = make("textarea", { rows: 5, dir: "auto" });
  const boxes = KINDS.map((_, place) =>
    make("input", { type: "radio", name: "kind", checked: Boolean(place) === multiple }),
  );
  const kinds = KINDS.map(([title, words], place) =>
    make("label.tick-box", {}, boxes[place], make("b", {}, title), make("span.soft", {}, words)),
  );
  const hint =
    "The model starts to guess from these alone, and you can add more as you go. " +
    "A keyword can have levels: Places|France|Paris.";
  async function act() {
    const values = { name: name.value, multiple: boxes[1].checked, names: namesIn(names) };
    await decide("add_field", values);
    history.replaceState(null, "", "#teach");
    showField(Math.max(...now().fields.map(({ id }) => id)));
  }
  const body = [
    labelled("Its name", name, "This will be the heading of its column in your catalogue."),
    make("fieldset.targets", {}, make("legend", {}, "It takes"), kinds),
    labelled("Its classes or keywords, one on each line", names, hint),
  ];
  ask({ title: "Add a field", body, verb: "Add", act });
  name.select();
}

/** @param {Field} field */
function rename({ id, name }) {
  const box = make("input", { value: name, required: true, dir: "auto" });
  ask({
    title: `Rename “${name}”`,
    body: [labelled("New name", box, "Its column, and its group of keywords, get this name too.")],
    verb: "Rename",
    act: () => decide("rename_field", { field: id, name: box.value }),
  });
  box.select();
}

/** @param {Field} field */
function remove(field) {
  const { id, name, counts } = field;
  const labels = counted((counts?.mine ?? 0) + (counts?.none_of_these ?? 0), "labelled picture");
  const words = `Its ${nouns(field).many}, its checks and your answers for ${labels} go with it.`;
  async function act() {
    await decide("remove_field", { field: id });
    tell(`Removed the field “${name}”. ${KEYS.undo} undoes it.`);
  }
  const body = [make("p", {}, `${words} No file is touched, and this can be undone.`)];
  ask({ title: `Remove “${name}”?`, body, verb: "Remove", isRisky: true, act });
}

/** @param {Field} field */
function row(field) {
  const { one, many } = nouns(field);
  /** @type {(verb: string, open: (field: Field) => void) => HTMLElement} */
  const action = (verb, open) =>
    Object.assign(
      button(".quiet", () => open(field), verb),
      { id: `${verb}-field-${field.id}`, ariaLabel: `${verb} the field ${field.name}` },
    );
  const kind = field.multiple ? "any number a picture" : "one a picture";
  const words = make("span.soft", {}, `${counted(field.classes.length, one, many)}, ${kind}`);
  const actions = [action("Rename", rename), hasSeveralFields() && action("Remove", remove)];
  const about = make("div.words", {}, named(field.name), words);
  return make("li", {}, about, make("div.actions", {}, actions));
}

export function fieldList() {
  const title = heading(
    "Fields",
    "A field is one question about every picture, like a column of a catalogue. Each has its own " +
      "classes or keywords, and its own check.",
  );
  const add = button("", () => addField(), "Add a field");
  const list = make("ul.panel.field-list");
  function update() {
    const { fields } = now();
    const facts = fields.map(({ id, name, classes }) => [id, name, classes.length]);
    refill(list, facts, () => fields.map(row));
  }
  // They come after the classes, of which there may be hundreds.
  function goThere() {
    title.scrollIntoView();
    add.focus();
  }
  const shortcut = button(".quiet", goThere, "Fields");
  return { elements: [make("div.toolbar.lead", {}, title, add), list], shortcut, update };
}
