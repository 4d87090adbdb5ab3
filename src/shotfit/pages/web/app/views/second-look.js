// The user's labels that a colleague disputes, or that the model now takes for mistakes.
import { make } from "../../components/dom.js";
import { Workbench } from "../../components/workbench.js";
import { pictures } from "../api.js";
import { deskOf } from "../desk.js";
import { heading, latestOnly } from "../layout.js";

export function secondLook(top) {
  const title = heading(
    "Did you mean these?",
    "Each has its label, but a colleague gave another, or it now looks more like another class, or " +
      "its file has changed. Give it the right class, or confirm it and you will not be asked again.",
  );
  const empty = make("p.empty", { hidden: true }, "None of your labels looks mistaken.");
  const bench = new Workbench(deskOf(), { above: [top, title], below: [empty] });
  function show(found) {
    bench.show([{ pictures: found }]);
    [title.hidden, empty.hidden] = [!found.length, found.length > 0];
    bench.focusUnlessTyping();
  }
  latestOnly(bench.scroller, () => pictures("second_looks"), show)();
  return { bench };
}
