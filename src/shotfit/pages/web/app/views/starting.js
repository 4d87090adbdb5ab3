import { button, make } from "../../components/dom.js";
import { number } from "../../components/format.js";
import { call } from "../api.js";
import { heading, sheet } from "../layout.js";
import { readingWords } from "../status.js";
import { store } from "../store.js";

const USABLE = 100; // pictures

export function starting() {
  const bar = make("progress", { ariaLabel: "Getting ready" });
  const words = make("p");
  const when = make("span");
  const title = heading(
    "Getting ready",
    when,
    " Your pictures stay on this computer, " +
      "and are never changed. The very first start also downloads the model, which can take minutes.",
  );
  const cancel = button("", () => call("cancel_download").then(() => (cancel.disabled = true)), "Cancel the download");
  let size = null;
  call("settings").then(({ megabytes }) => (size = megabytes));
  return {
    element: sheet(make("div.panel.hero", {}, title, bar, words, make("div.toolbar", {}, cancel))),
    update() {
      const { progress, trouble } = store.now;
      when.textContent = progress.done > USABLE ? "You can start in a moment." : "You can start as soon as the first hundred pictures are read.";
      bar.hidden = words.hidden = Boolean(trouble);
      cancel.hidden = Boolean(trouble) || !progress.megabytes;
      cancel.disabled &&= !cancel.hidden;
      words.textContent = progress.stage === "done" ? "Nearly there" : readingWords(progress);
      if (progress.done) bar.value = progress.done / Math.min(progress.total, 1.1 * USABLE);
      else if (progress.megabytes && size) {
        bar.value = progress.megabytes / size;
        words.append(`, of ${number(size)}`);
      } else bar.removeAttribute("value");
    },
  };
}
