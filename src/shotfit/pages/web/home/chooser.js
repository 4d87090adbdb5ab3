// Choosing a folder or a project on this computer. A browser's own chooser never tells a path.
import { call } from "../app/api.js";
import { button, fill, make, named, svg } from "../components/dom.js";
import { counted, number } from "../components/format.js";
import { ask } from "../components/question.js";

/**
 * @typedef {{name: string, path: string}} Entry
 * @typedef {object} Contents
 * @property {string} path
 * @property {string} name
 * @property {string} parent
 * @property {Entry[]} folders
 * @property {number} more_folders
 * @property {Entry[]} projects
 * @property {number} pictures
 * @property {boolean} may_have_more
 * @property {boolean} is_sorted
 */

/** @type {string | undefined} */
let lastSeen;

export const folderIcon = () =>
  svg(
    "svg",
    { class: "icon folder-icon", viewBox: "0 0 20 20", "aria-hidden": true },
    svg("path", { d: "M2.5 4.5h5l1.8 2h8.2v9h-15z" }),
  );

/** @param {Contents} here */
function summary({ folders, more_folders, pictures, may_have_more }) {
  const own = `${may_have_more ? "At least " : ""}${counted(pictures, "picture")}`;
  const rest = more_folders ? ` ${number(more_folders)} are not listed: type the path above.` : "";
  if (!folders.length) return `${own} here.`;
  const inner = counted(folders.length + more_folders, "folder");
  return `${pictures ? `${own} and ` : ""}${inner} here.${rest}`;
}

/**
 * Arrows move through a list of buttons, and a letter goes to the next name that starts with it.
 * @param {KeyboardEvent} event
 */
function move(event) {
  const all = [.../** @type {HTMLElement} */ (event.currentTarget).querySelectorAll("button")];
  const at = all.indexOf(/** @type {HTMLButtonElement} */ (event.target));
  const letter = /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey && event.key;
  const next = letter
    ? [...all.slice(at + 1), ...all].find((own) =>
        own.textContent.toLowerCase().startsWith(letter.toLowerCase()),
      )
    : { ArrowDown: all[at + 1], ArrowUp: all[at - 1], Home: all[0], End: all.at(-1) }[event.key];
  if (!next) return;
  event.preventDefault();
  for (const own of all) own.tabIndex = own === next ? 0 : -1;
  next.focus();
}

/**
 * The dialog stays open, and says why, if what is done with the choice fails.
 * @param {object} how
 * @param {string} how.title
 * @param {string} [how.start] The folder to show first.
 * @param {string} [how.hint]
 * @param {(folder: Contents) => unknown} [how.onFolder]
 * @param {(path: string) => unknown} [how.onProject]
 */
export async function choose({ title, start, hint, onFolder, onProject }) {
  /** @type {Entry[]} */
  const usual = await call("places");
  /** @type {Contents | undefined} */
  let here;
  let loads = 0;

  /** @param {() => unknown} action */
  const guarded = (action) => async (/** @type {UIEvent} */ event) => {
    event.preventDefault();
    // The second half of a double click would land on what the first has brought up.
    if (event.detail > 1) return;
    try {
      await action();
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
    }
  };

  /** @param {string} path */
  async function go(path) {
    const own = ++loads;
    /** @type {Contents} */
    const found = await call("contents", { path });
    if (own !== loads) return;
    const hadFocus = entries.contains(document.activeElement);
    here = found;
    box.value = found.path;
    lastSeen = found.path;
    problem.textContent = "";
    up.ariaDisabled = String(found.parent === found.path);
    const rows = [...(onProject ? found.projects.map(project) : []), ...found.folders.map(folder)];
    for (const row of rows.slice(1)) row.tabIndex = -1;
    fill(entries, rows.length ? rows : make("p.soft", {}, "No folders in here"));
    entries.scrollTop = 0;
    count.textContent = onFolder ? `${summary(found)} ${hint ?? ""}` : (hint ?? "");
    if (submit) fill(submit, named(`Choose “${found.name}”`));
    for (const [at, place] of usual.entries()) {
      places.children[at].ariaCurrent = place.path === found.path ? "location" : null;
    }
    if (hadFocus) (rows[0] ?? submit ?? up).focus();
  }

  /** @param {Entry} entry */
  const folder = ({ name, path }) =>
    button(
      "",
      guarded(() => go(path)),
      folderIcon(),
      named(name),
    );

  /** @param {string} path */
  async function takeProject(path) {
    await onProject?.(path);
    dialog.close();
  }

  /** @param {Entry} entry */
  const project = ({ name, path }) =>
    button(
      ".project",
      guarded(() => takeProject(path)),
      named(name),
    );

  const goToTyped = guarded(() =>
    onProject && /\.shotfit-project"?$/.test(box.value) ? takeProject(box.value) : go(box.value),
  );
  const box = make("input", {
    ariaLabel: "Path",
    spellcheck: false,
    onkeydown(/** @type {KeyboardEvent} */ event) {
      if (event.key === "Enter") goToTyped(event);
    },
  });
  const up = button(
    "",
    guarded(() => here && go(here.parent)),
    "↑ Up",
  );
  const places = make("div.places", { role: "group", ariaLabel: "Places" }, usual.map(folder));
  const entries = make("div.entries", { role: "group", ariaLabel: "Folders", onkeydown: move });
  const count = make("p.soft", { role: "status" });
  const dialog = ask({
    title,
    body: [make("div.chooser", {}, make("div.joined", {}, up, box), places, entries, count)],
    verb: "Choose",
    dismiss: "Cancel",
    act: onFolder && (async () => onFolder(await call("contents", { path: box.value }))),
  });
  dialog.classList.add("wide");
  const [problem, submit] = [".problem", ".primary"].map((own) => dialog.querySelector(own));
  await go(start ?? lastSeen ?? usual[0].path).catch(() => go(usual[0].path));
  if (document.activeElement === up) (entries.querySelector("button") ?? box).focus();
}
