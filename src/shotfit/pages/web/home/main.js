// The home page: starting on some folders, going on with a project, and quitting.
import { call } from "../app/api.js";
import { field } from "../components/dialog.js";
import { button, byId, fill, form, make, named } from "../components/dom.js";
import { iconButton } from "../components/icons.js";
import { ask } from "../components/question.js";
import { complain } from "../components/toast.js";
import { choose, folderIcon } from "./chooser.js";
import { goTo, modelChoice } from "./opening.js";

/**
 * @typedef {{path: string, title: string, folders: string[], opened_at: number, is_open: boolean}} Recent
 * @typedef {{folders?: string[], project?: string, backbone?: string}} Opening
 */

/** @param {string} id */
const part = (id) => /** @type {HTMLElement} */ (byId(id));

/**
 * @param {Opening} opening
 * @param {string} [formerPath] Where the list has the project, if its file has moved.
 */
async function open(opening, formerPath) {
  document.body.ariaBusy = "true";
  try {
    const { place, notes, project } = await call("open_project", { opening });
    if (formerPath && formerPath !== project) await call("unlist", { path: formerPath });
    if (!notes.length) return goTo(place);
    const body = notes.map((/** @type {string} */ note) => make("p", {}, note));
    ask({ title: "Before you start", body, verb: "Go on", act: () => goTo(place) });
  } finally {
    document.body.ariaBusy = null;
  }
}

/** @param {string} [formerPath] */
const openFile = (formerPath) =>
  choose({
    title: "Open a project file",
    hint: "Its name ends in .shotfit-project, and it usually lies beside the folder of pictures.",
    onProject: (project) => open({ project }, formerPath),
  });

/** @param {Record<string, string>} models */
function newProject(models) {
  /** @type {Map<string, string>} */
  const folders = new Map();
  const [model, select] = modelChoice(models);
  const file = make("input", { spellcheck: false, placeholder: "Beside the first folder" });
  const [list, problem] = [make("ul.rows"), make("p.problem", { role: "alert" })];
  const start = make("button.primary", {}, "Start");

  const add = () =>
    choose({
      title: "Choose a folder of pictures",
      hint: "The folders within it are included.",
      onFolder({ path, name }) {
        folders.set(path, name);
        paint();
      },
      onProject: (project) => open({ project }),
    });
  const [first, another] = [
    button(".primary", add, "Choose a folder"),
    button("", add, "Add another folder"),
  ];

  async function submit() {
    start.disabled = true;
    start.textContent = "Opening";
    try {
      // A project that is there already keeps its own model, unless another is chosen.
      const backbone = select.selectedIndex ? select.value : undefined;
      const typed = file.value.trim().replace(/(\.shotfit-project)?"?$/, "");
      const project = typed ? `${typed}.shotfit-project` : undefined;
      await open({ folders: [...folders.keys()], project, backbone });
    } catch (error) {
      problem.textContent = /** @type {Error} */ (error).message;
    }
    start.disabled = false;
    start.textContent = "Start";
  }

  const more = make(
    "details",
    {},
    make("summary", {}, "More choices"),
    model,
    field("Project file", file, "The whole path of the file that keeps your work, old or new."),
  );
  const chosen = form("", submit, list, more, problem, make("div.toolbar", {}, start, another));

  /** @param {[string, string]} folder */
  function row([path, name]) {
    const leaveOut = iconButton("close", `Leave out ${name}`, () => {
      folders.delete(path);
      paint();
    });
    const about = make("div.about", {}, make("span.name", {}, name), make("small", {}, path));
    return make("li", {}, folderIcon(), about, leaveOut);
  }

  function paint() {
    problem.textContent = "";
    list.replaceChildren(...[...folders].map(row));
    fill(part("new"), folders.size ? chosen : first);
    // After the chooser, which gives the focus back as it closes.
    setTimeout(() => (folders.size ? start : first).focus());
  }

  fill(part("new"), first);
}

/** @param {Recent} project */
async function reopen({ path }) {
  try {
    await open({ project: path });
  } catch (error) {
    const { message } = /** @type {Error} */ (error);
    const kept = "The button below does that, and keeps the damaged file beside it.";
    const recover = () => call("recover", { path }).then(() => open({ project: path }));
    const remedy = /last good backup/.test(message) && { verb: "Use that backup", act: recover };
    ask({
      title: "The project cannot be opened",
      body: [make("p", {}, message), remedy && make("p", {}, kept)],
      ...remedy,
    });
  }
}

/** @param {Recent} project */
function recentRow(project) {
  const { path, title, folders, opened_at, is_open } = project;
  const day = new Date(1000 * opened_at).toLocaleDateString("en", { dateStyle: "medium" });
  const state = make("small", {}, is_open ? "Open now" : `Last opened ${day}`);
  const name = Object.assign(named(title), { className: "name", title: `Saved in ${path}` });
  const go = button("", () => reopen(project), "Open");
  const unlist = iconButton("close", `Take ${title} off this list. Nothing is deleted`, () =>
    call("unlist", { path }).then(showRecent),
  );
  const findFolder = () =>
    choose({
      title: `Where is “${title}” now?`,
      onFolder: (folder) => open({ project: path, folders: [folder.path] }),
    });
  go.ariaLabel = `Open ${title}`;
  call("missing", { path }).then((/** @type {"file" | "folders" | null} */ what) => {
    if (!what) return;
    const [words, onclick] = {
      file: ["Its project file is not there.", () => openFile(path)],
      folders: ["Its pictures are not there.", findFolder],
    }[what];
    Object.assign(state, { className: "absent" });
    state.textContent = `${words} Connect the drive, or show where ${what === "file" ? "it has" : "they have"} moved.`;
    Object.assign(go, { onclick, textContent: "Find", ariaLabel: `Find ${title}` });
  });
  const about = make("div.about", {}, name, make("small", {}, folders.join(", ")), state);
  return make("li", {}, folderIcon(), about, go, unlist);
}

async function showRecent() {
  const { projects, models } = await call("recent");
  const none = make("li.empty.soft", {}, "The projects that you start will be listed here.");
  fill(part("recent"), projects.length ? projects.map(recentRow) : none);
  return models;
}

async function quit(anyway = false) {
  /** @type {string[]} */
  const running = await call("quit_app", { anyway });
  if (running.length) {
    const body = [make("p", {}, `Still going on: ${running.join(", ").toLowerCase()}.`)];
    ask({ title: "Quit now?", body, verb: "Stop it and quit", act: () => quit(true) });
    return;
  }
  window.onfocus = null;
  part("quit").remove();
  const heading = make("h1", { tabIndex: -1 }, "shotfit has stopped");
  const words = make("p.soft", {}, "All your work is saved. You can close this tab.");
  fill(part("main"), make("section.panel.welcome", {}, heading, words));
  heading.focus();
}

window.onunhandledrejection = (event) => {
  event.preventDefault();
  complain(event.reason.message);
};
// A drive may have been connected meanwhile.
window.onfocus = () => document.querySelector(".absent") && showRecent();
part("quit").onclick = () => quit();
part("open-file").onclick = () => openFile();
showRecent().then(newProject);
