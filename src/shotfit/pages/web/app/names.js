// A box that takes one name on each line.

const SEPARATORS = /[,;\uff0c\uff1b\u3001]/;

/** @type {WeakSet<HTMLTextAreaElement>} */
const queried = new WeakSet();

/**
 * "men, women" may be a list, and "Paris, France" a name, so a single such line is queried once.
 * @param {HTMLTextAreaElement} box
 */
export function namesIn(box) {
  const lines = box.value.split("\n").filter((line) => line.trim());
  const parts = lines.length === 1 ? lines[0].split(SEPARATORS).filter((own) => own.trim()) : [];
  if (parts.length < 2 || queried.has(box)) return lines;
  queried.add(box);
  box.value = parts.map((part) => part.trim()).join("\n");
  throw new Error(
    `Are these ${parts.length} names? Press Add if so, or put them back on one line.`,
  );
}
