// A keyword such as "Places|France|Paris" is one name, with levels.

/** @param {string} label */
export const levelsOf = (label) => label.split("|").map((level) => level.trim());

/** @param {string} label */
export const lastLevel = (label) => levelsOf(label).at(-1) || label;

/** @param {string} label */
export const allLevels = (label) => levelsOf(label).join(" › ");
