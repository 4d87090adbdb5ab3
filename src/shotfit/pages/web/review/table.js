import { data } from "../components/embedded.js";
import { partsOf } from "./decisions.js";
import { isMultiple, namesIn, notAsked, typedKeywords, unusedKeywords } from "./keywords.js";

const HEADER = "\ufeffpath,label,confidence,status,error,model,fingerprint"; // as predictions have it

// An apostrophe stops a spreadsheet from running a cell, and shotfit takes it off again.
const cell = (text) => `"${text.replace(/^(?='*[=+\-@\s])/, "'").replaceAll('"', '""')}"`;

/** The user's [id, label] pairs, as prediction rows. */
export function table(labels) {
  const typed = typedKeywords(new Map(labels));
  const unused = cell(unusedKeywords(new Map(labels)).join("; "));
  const lines = [...labels].map(([id, label]) => {
    const [fingerprint, path] = partsOf(id);
    const names = namesIn(label).join("; ") || data.none;
    const more = isMultiple ? `,,${cell(notAsked(label, typed).join("; "))},${unused}` : "";
    return `${cell(path)},${cell(names)},1,known,,${data.stamp},${fingerprint}${more}${data.field && `,${cell(data.field)}`}\n`;
  });
  const end = `${isMultiple ? ",confidences,not asked,has not" : ""}${data.field && ",field"}\n`;
  return new Blob([HEADER, end, ...lines], { type: "text/csv" });
}
