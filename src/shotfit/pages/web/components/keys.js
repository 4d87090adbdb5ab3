// The keys, as buttons and the list of keys name them. None is a letter: letters are for names.

const MOD = /Mac|iPad/.test(navigator.platform) ? "⌘" : "Ctrl+";

export const KEYS = {
  accept: `${MOD}Enter`,
  confirm: "+",
  download: `${MOD}S`,
  field: `${MOD}↑ ${MOD}↓`,
  none: "−",
  redo: `${MOD}Y`,
  selectAll: `${MOD}A`,
  skip: `${MOD}→`,
  undo: `${MOD}Z`,
};

/**
 * Whether the key writes something, on any layout. Windows reports AltGr as Ctrl and Alt.
 * @param {KeyboardEvent} event
 */
export function isText({ key, ctrlKey, metaKey, altKey }) {
  const isCharacter = !/^[A-Z][A-Za-z\d]+$/.test(key) || key === "Dead" || key === "Process";
  return isCharacter && !metaKey && (!ctrlKey || altKey);
}

/**
 * Such as "escape" or "mod+z". Where the letters are not Latin, a shortcut goes by its key's place.
 * @param {KeyboardEvent} event
 */
export function nameOf({ key, code, ctrlKey, metaKey, shiftKey }) {
  const name = key.toLowerCase();
  if (!ctrlKey && !metaKey) return shiftKey && name.startsWith("arrow") ? `shift+${name}` : name;
  const latin = /^[ -~]+$/.test(name) ? name : code.replace("Key", "").toLowerCase();
  return `mod+${shiftKey ? "shift+" : ""}${latin}`;
}
