// The header and the strip under it: how far the archive has come, and what is going on.
import { button, byId, fill, make, refill } from "../components/dom.js";
import { duration, number } from "../components/format.js";
import { iconButton } from "../components/icons.js";
import { showKeys } from "../components/input.js";
import { KEYS } from "../components/keys.js";
import { call } from "./api.js";
import { hasSeveralFields, isOfAllFields, nouns, paintFieldSwitch, stateNames } from "./fields.js";
import { projectTools } from "./project-tools.js";
import { redo, refresh, store, undo } from "./store.js";

const SHOWN = ["mine", "none", "assured", "skipped", "sure", "unsure", "like none", "checking", "unlabelled", "unreadable"];

export const help = () =>
  showKeys([KEYS.skip, "Skip: set it aside"], ...(store.now && hasSeveralFields() && !isOfAllFields() ? [[KEYS.field, "Go to another field"]] : []));

export const lookAgain = () => call("look_again").then(refresh);

const undoButton = iconButton("undo", "Undo", undo);
const redoButton = iconButton("redo", "Redo", redo);
fill(byId("tools"), undoButton, redoButton, iconButton("keyboard", "Keys (?)", help), projectTools());

export function readingWords({ stage, done, total, seconds_left, megabytes }) {
  if (stage === "loading") {
    return megabytes ? `Downloading the model: ${number(Math.ceil(megabytes))} MB so far` : "Loading the model";
  }
  if (stage === "listing" || stage === "done") return "Looking for pictures";
  const left = seconds_left === null ? "" : `, ${duration(seconds_left)} left`;
  return `Reading pictures: ${number(done)} of ${number(total)}${left}`;
}

function activity({ is_reading, is_learning, progress }) {
  if (is_reading) return readingWords(progress);
  return is_learning ? "Learning" : "All saved";
}

function paintTrouble() {
  const words = store.failure || store.now?.trouble || "";
  byId("trouble").hidden = !words;
  refill(byId("trouble"), words, () => [
    make("span", {}, words),
    words && !store.failure && button("", lookAgain, "Try again"),
  ]);
}

function paintShares({ states, pictures: readable }) {
  const [names, pictures] = [{ ...stateNames(), unlabelled: "With no label" }, readable + states.unreadable];
  const parts = isOfAllFields() ? [] : SHOWN.map((state) => [state.replace(" ", "-"), names[state], states[state]]);
  refill(byId("shares"), [parts, pictures], () =>
    parts.map(([kind, , count]) =>
      make(`span.${kind}`, { style: `width: ${(100 * count) / (pictures || 1)}%` }),
    ),
  );
  refill(byId("legend"), [parts, pictures], () => [
    make("span", {}, make("b", {}, number(pictures)), pictures === 1 ? " picture" : " pictures"),
    ...parts
      .filter(([, , count]) => count)
      .map(([kind, name, count]) => {
        const words = [make("b", {}, number(count)), ` ${name.toLowerCase()}`];
        return make(`span.${kind}`, {}, kind === "unreadable" ? make("a", { href: "#browse?state=unreadable" }, words) : words);
      }),
  ]);
}

export function paintStatus() {
  paintTrouble();
  const { now } = store;
  if (!now) return;
  document.title = `${now.title} · shotfit`;
  document.body.classList.toggle("starting", !now.fields.some((own) => own.is_usable));
  Object.assign(byId("title"), { textContent: now.title, title: `Saved in ${now.project}` });
  byId("activity").textContent = store.failure || now.trouble ? "" : activity(now);
  byId("activity").classList.toggle("busy", now.is_reading || now.is_learning);
  paintShares(now);
  paintFieldSwitch(byId("fields"));
  byId("classes-step").textContent = nouns().title;
  for (const [own, verb, step] of [
    [undoButton, "Undo", now.to_undo],
    [redoButton, "Redo", now.to_redo],
  ]) {
    Object.assign(own, { disabled: !step, title: step ? `${verb}: ${step.title}` : verb });
  }
}
