// The whole archive: by state and by each field's classes, by words or by picture, and its near copies.
import { button, fill, form, make } from "../../components/dom.js";
import { Filter } from "../../components/filters.js";
import { counted, number } from "../../components/format.js";
import { iconButton } from "../../components/icons.js";
import { thumbnail } from "../../components/thumbnail.js";
import { Workbench } from "../../components/workbench.js";
import { call, pictureOf } from "../api.js";
import { deskOf } from "../desk.js";
import { stateNames } from "../fields.js";
import { latestOnly } from "../layout.js";
import { lookAgain } from "../status.js";
import { store } from "../store.js";
import { ClassFilters } from "./class-filters.js";
import { openListing } from "./listing.js";

const ALWAYS_LISTED = ["mine", "sure", "unsure"];

function stateOptions({ states, pictures, advice, outside }, chosen, tally) {
  const counts = { ...states, all: pictures, left: advice.left, outside, ...tally };
  const listed = Object.entries(stateNames())
    .filter(([state]) => ALWAYS_LISTED.includes(state) || states[state] || state === chosen)
    .map(([state, name]) => [state, name, counts[state]]);
  const examples = outside ? [["outside", "Examples from elsewhere", counts.outside]] : [];
  return [[null, states.unreadable ? "All readable" : "All", counts.all], ["left", "Still to do", counts.left], ...listed, ...examples, ["copies", "Near copies"]];
}

export function browse(query, kept) {
  const wanted = { state: query.get("state"), words: "", like: query.get("like"), ...kept?.wanted, start: 0 };
  const chosen = kept?.chosen ?? { [store.now.field.id]: query.get("class") };
  let listing = null;

  const states = new Filter("states", "Show", (state) => choose({ state }));
  const classes = new ClassFilters(chosen, () => choose({}));
  const box = make("input", { type: "search", ariaLabel: "Search", dir: "auto", value: wanted.words });
  box.placeholder = "Search by what a picture shows";
  box.oninput = () => wanted.words && !box.value && choose({ words: "" });
  const search = form(".search", searchByWords, box);
  const [title, example] = [make("h2", { id: "showing" }), make("div.example")];
  const [note, end] = [make("p.notice", { hidden: true }), make("div.more")];
  const bench = new Workbench(deskOf(), {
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
    load({ ...wanted, having: classes.having }, () => wanted.state === "copies" && bench.element.isConnected);
  }

  function searchByWords() {
    box.blur();
    choose({ words: box.value, like: null });
  }

  const absent = make("p.soft");
  let [tally, talliedFor] = [null, null];
  const count = latestOnly(make("div"), (filters) => filters && call("tally", filters), (found) => update((tally = found)));
  function update() {
    const { now } = store;
    const filters = { state: ["copies", "unreadable"].includes(wanted.state) ? null : wanted.state, having: classes.having };
    const facts = JSON.stringify([filters, now.revision, now.is_learning, now.fields.map((own) => own.states)]);
    if (facts !== talliedFor) count(filters.state || Object.keys(filters.having).length ? filters : null);
    talliedFor = facts;
    states.paint(stateOptions(now, wanted.state, tally?.states), wanted.state);
    classes.paint(tally?.classes);
    absent.textContent = now.absent
      ? `${counted(now.absent, "picture")} that you labelled went away or changed. The labels are kept.`
      : "";
  }

  choose({});
  const foot = make("div.foot", {}, button("", lookAgain, "Look for new files"), absent);
  const sidebar = make("div.sidebar", {}, states.element, classes.element, foot);
  return { element: [sidebar, bench.element], bench, update, kept: { wanted, chosen } };
}
