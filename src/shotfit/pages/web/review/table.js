import { data } from "../components/embedded.js";
import { partsOf } from "./decisions.js";

const HEADER = "\ufeffpath,label,confidence,status,error,model,fingerprint\n"; // as predictions have it

// An apostrophe stops a spreadsheet from running a cell, and shotfit takes it off again.
const cell = (text) => `"${text.replace(/^(?='*[=+\-@\s])/, "'").replaceAll('"', '""')}"`;

/** The user's [id, label] pairs, as prediction rows. */
export function table(labels) {
  const lines = [...labels].map(([id, label]) => {
    const [fingerprint, path] = partsOf(id);
    return `${cell(path)},${cell(label)},1,known,,${data.stamp},${fingerprint}\n`;
  });
  return new Blob([HEADER, ...lines], { type: "text/csv" });
}
