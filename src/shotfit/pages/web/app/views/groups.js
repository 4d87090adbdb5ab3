// Starting from nothing: groups of look-alike pictures, each to be given a name.
import { button, kbd, make } from "../../components/dom.js";
import { KEYS } from "../../components/keys.js";
import { Workbench } from "../../components/workbench.js";
import { call, pictureOf, pictures } from "../api.js";
import { deskOf } from "../desk.js";
import { hasSeveralFields } from "../fields.js";
import { heading, latestOnly } from "../layout.js";
import { settled, store } from "../store.js";
import { addField } from "./field-list.js";
import { headStart } from "./head-start.js";

const MOST_PASSED = 3000;

export function groups(top) {
  const desk = deskOf();
  let shown = [];
  let passed = [];
  const goOn = button(".primary.accept", () => (location.hash = "teach?way=questions"));
  goOn.append("Continue", kbd(KEYS.accept));
  const empty = make("p.empty", { hidden: true }, "There are no more groups to name.");
  const title = heading(
    "What do you call these?",
    "Each row holds pictures that look alike. Click any that does not belong, then type a " +
      "name. Each name makes a class: a kind to sort into. Name all the rows that you can.",
  );
  const keywords = !hasSeveralFields() && button(".quiet", () => addField(true), "Several keywords a picture?");
  const others = button("", () => load(), "Show other groups");
  top.querySelector(".tabs").after(keywords || "");
  const bench = new Workbench(desk, {
    above: [top, make("div.toolbar.lead", {}, title, headStart())],
    below: [empty, make("p.more", {}, others)],
    action: goOn,
  });

  function show(found) {
    shown = found.map((group) => group.map((one) => ({ ...one, guesses: [], state: "unlabelled" })));
    const row = (place) => make("div.group", {}, button(".quiet", () => bench.selectGroup(place), `Select group ${place + 1}`));
    bench.show(shown.map((group, place) => ({ heading: row(place), pictures: group, isGroup: true })));
    empty.hidden = shown.length > 0;
  }

  async function fetchGroups() {
    await settled();
    passed = shown.length ? [...passed, ...shown.flat().map(({ id }) => id)].slice(-MOST_PASSED) : [];
    return (await call("groups", { passed }, desk.field)).map((group) => group.map(pictureOf));
  }

  const load = latestOnly(bench.scroller, fetchGroups, show);
  load();
  return {
    bench,
    update: () => (goOn.disabled = store.now.classes.length < 2),
    bringBack: async (ids) => show([await pictures("show", { pictures: ids.slice(0, 60) }, desk.field)]),
  };
}
