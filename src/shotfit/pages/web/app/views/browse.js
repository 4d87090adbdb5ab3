// The whole archive: by state and class, by words or by picture, and its near copies.
import { button, fill, form, make } from "../../components/dom.js";
import { Filter, STATE_NAMES } from "../../components/filters.js";
import { byName, counted, number } from "../../components/format.js";
import { iconButton } from "../../components/icons.js";
import { thumbnail } from "../../components/thumbnail.js";
import { Workbench } from "../../components/workbench.js";
import { pictureOf } from "../api.js";
import { desk } from "../desk.js";
import { latestOnly } from "../layout.js";
import { lookAgain } from "../status.js";
import { store } from "../store.js";
import { openListing } from "./listing.js";

const ALWAYS_LISTED = ["mine", "sure", "unsure", "like none", "unreadable"];

function stateOptions({ states, pictures, advice }, chosen) {
  const listed = Object.entries(STATE_NAMES)
    .filter(([state]) => ALWAYS_LISTED.includes(state) || states[state] || state === chosen)
    .map(([state, name]) => [state, name, states[state]]);
  return [[null, "All", pictures], ["left", "Still to do", advice.left], ...listed, ["copies", "Near copies"]];
}

function classOptions({ classes, none_of_these }) {
  const own = classes.map(({ id, label, pictures }) => [id, label, pictures]);
  const none = none_of_these ? [[desk.none, desk.nameOf(desk.none), none_of_these]] : [];
  return [[null, "All classes"], ...own.sort(([, a], [, b]) => byName(a, b)), ...none];
}

export function browse(query) {
  const class_id = query.has("class") ? Number(query.get("class")) : null;
  const wanted = { state: null, class_id, words: "", like: query.get("like"), start: 0 };
  let listing = null;

  const states = new Filter("states", "Show", (state) => choose({ state }));
  const classes = new Filter("classes", "Classes", (class_id) => choose({ class_id }));
  const box = make("input", { type: "search", ariaLabel: "Search", dir: "auto" });
  box.placeholder = "Search by what a picture shows";
  box.oninput = () => wanted.words && !box.value && choose({ words: "" });
  const search = form(".search", searchByWords, box);
  const [title, example] = [make("h2", { id: "showing" }), make("div.example")];
  const [note, end] = [make("p.notice", { hidden: true }), make("div.more")];
  const bench = new Workbench(desk, {
    above: [make("div.toolbar", {}, title, example, search), note],
    below: [end],
  });

  const nearEnd = new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && extend(), {
    root: bench.scroller,
    rootMargin: "1500px",
  });

  async function extend() {
    const own = listing;
    nearEnd.unobserve(end);
    const more = await own.more();
    if (own !== listing) return;
    bench.grid.append(more);
    watchEnd();
  }

  function watchEnd() {
    nearEnd.unobserve(end);
    if (listing.hasMore()) nearEnd.observe(end);
    fill(end, listing.hasMore() ? [] : ending());
  }

  function ending() {
    const { total, size, extra } = listing;
    if (!total) return [make("p.empty", {}, "There is nothing here.")];
    const next = wanted.start + size;
    const turn = (start, words) => button("", () => choose({ start }), words);
    return [
      extra,
      wanted.start > 0 && turn(0, "Back to the first"),
      !extra && next < total && turn(next, `Go on: ${number(total - next)} more`),
    ];
  }

  function show(opened) {
    listing = opened;
    bench.show(listing.sections);
    title.textContent = counted(listing.total, ...listing.unit);
    Object.assign(note, { textContent: listing.note ?? "", hidden: !listing.note });
    const source = wanted.like && pictureOf({ id: wanted.like, path: "" });
    const stop = iconButton("close", "Stop looking for similar pictures", () => choose({ like: null }));
    fill(example, source ? ["Like", thumbnail(source, "The picture to look for"), stop] : []);
    watchEnd();
    bench.focusUnlessTyping();
  }

  const load = latestOnly(bench.scroller, openListing, show);

  function choose(change) {
    Object.assign(wanted, { start: 0 }, change);
    update();
    load({ ...wanted }, () => wanted.state === "copies" && bench.element.isConnected);
  }

  function searchByWords() {
    box.blur();
    choose({ words: box.value, like: null });
  }

  const absent = make("p.soft");
  function update() {
    const { now } = store;
    states.paint(stateOptions(now, wanted.state), wanted.state);
    classes.paint(classOptions(now), wanted.class_id);
    absent.textContent = now.absent
      ? `${counted(now.absent, "picture")} that you labelled went away or changed. The labels are kept.`
      : "";
  }

  choose({});
  const foot = make("div.foot", {}, button("", lookAgain, "Look for new files"), absent);
  const sidebar = make("div.sidebar", {}, states.element, classes.element, foot);
  return { element: [sidebar, bench.element], bench, update };
}
