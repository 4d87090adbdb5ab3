// A project's folders, its user's name, its model and its backups.
import { field } from "../components/dialog.js";
import { button, fill, make } from "../components/dom.js";
import { counted, fileName } from "../components/format.js";
import { ask } from "../components/question.js";
import { choose, folderIcon } from "../home/chooser.js";
import { goTo, modelChoice } from "../home/opening.js";
import { call } from "./api.js";
import { follow, outcome } from "./jobs.js";
import { refresh, settled } from "./store.js";

/**
 * @typedef {{path: string, is_here: boolean}} Folder
 * @typedef {{path: string, at: number}} Backup
 */

export const fetchCloudFiles = async () => follow(await call("fetch_cloud_files"));

/**
 * For a change after which the project is opened again, at another address.
 * @param {string} name
 * @param {object} values
 */
async function reopen(name, values) {
  await settled();
  goTo((await call(name, values)) + location.hash);
}

function folderList() {
  const list = make("ul.rows");
  /** @param {Folder[]} folders */
  const show = (folders) =>
    fill(
      list,
      folders.map((own) => row(own, folders.length > 1)),
    );

  /** @param {string} folder */
  async function leaveOut(folder) {
    await call("forget_folder", { folder });
    show((await call("settings")).folders);
    refresh();
  }

  /**
   * @param {Folder} folder
   * @param {boolean} hasOthers
   */
  function row({ path, is_here }, hasOthers) {
    const words = `The pictures in ${path} leave the project. Their labels are kept, for if you add it again.`;
    const forget = () =>
      ask({
        title: "Forget this folder?",
        body: [make("p", {}, words, " No file is deleted.")],
        verb: "Forget it",
        act: () => leaveOut(path),
      });
    const absent = "It cannot be reached. If it has moved, add it from its new place.";
    const about = make("div.about", {}, path, !is_here && make("small", {}, absent));
    const go = Object.assign(button(".quiet", forget, "Forget"), { ariaLabel: `Forget ${path}` });
    return make("li", {}, folderIcon(), about, hasOthers && go);
  }

  const add = () =>
    choose({
      title: "Add a folder",
      onFolder: ({ path }) => reopen("add_folder", { folder: path }),
    });
  const top = make(
    "div.toolbar",
    {},
    make("h3.grows", {}, "Folders"),
    button("", add, "Add a folder"),
  );
  return { element: make("section", {}, top, list), show };
}

/** @param {Backup[]} backups */
function goBack(backups) {
  /** @param {Backup} backup */
  const option = ({ path, at }) =>
    make(
      "option",
      { value: path },
      new Date(1000 * at).toLocaleString("en", { dateStyle: "medium", timeStyle: "medium" }),
    );
  const select = make("select", { required: true, ariaLabel: "Backup" }, backups.map(option));
  const fromFile = () =>
    choose({
      title: "Choose a backup",
      hint: "Its name ends in .shotfit-project. The file is only read.",
      onProject: (path) =>
        select.append(make("option", { value: path, selected: true }, fileName(path))),
    });
  const control = make("div.joined", {}, select, button("", fromFile, "From a file"));
  ask({
    title: "Go back to a backup",
    body: [field("The work as it was on", control, "Your work as it is now becomes a backup too.")],
    verb: "Go back",
    isRisky: true,
    async act() {
      await settled();
      await call("restore", { path: select.value });
      location.reload();
    },
  });
}

/**
 * @param {string} project
 * @param {Backup[]} backups
 */
function backupSection(project, backups) {
  const result = make("div.outcome", { role: "status" });
  result.dataset.job = "backup";
  const save = async () => fill(result, outcome(await follow(await call("save_backup"))));
  return make(
    "section.stacked",
    {},
    make("h3", {}, "Backups"),
    make(
      "small",
      {},
      `Your work is saved in ${project}. shotfit keeps five earlier states beside it.`,
    ),
    make(
      "div.toolbar",
      {},
      button("", save, "Download a backup"),
      button("", () => goBack(backups), "Go back to a backup"),
    ),
    result,
  );
}

/** For a project from another computer, whose new labels would go under the login name. */
export async function offerLastName() {
  const found = await call("last_user").catch(() => null);
  if (!found) return;
  const name = make("input", { value: found.last, dir: "auto", maxLength: 300, required: true });
  ask({
    title: "Who is labelling?",
    body: [field("Your name", name, "It goes on your labels from now on, and on reports.")],
    verb: "Use this name",
    dismiss: found.login ? `Use “${found.login}”` : "Use no name",
    act: () => call("name_user", { user: name.value }),
  });
}

export async function showSettings() {
  const { project, folders, in_cloud, user, backbone, models, backups } = await call("settings");
  const list = folderList();
  const name = make("input", { value: user, dir: "auto", maxLength: 300 });
  const [model, select] = modelChoice(models, backbone);
  model.append(make("small", {}, "Another model reads every picture again. Your labels stay."));
  list.show(folders);
  const cloud = `${counted(in_cloud, "picture is", "pictures are")} in a cloud drive, and not on this disk.`;
  const fetchThem = button("", fetchCloudFiles, "Fetch them");
  fetchThem.addEventListener("click", () => dialog.close());
  const dialog = ask({
    title: "Settings",
    body: [
      list.element,
      in_cloud > 0 && make("div.toolbar", {}, make("span.grows", {}, cloud), fetchThem),
      field("Your name", name, "It goes on your labels from now on, and on reports."),
      model,
      backupSection(project, backups),
    ],
    verb: "Save",
    dismiss: "Close",
    async act() {
      if (name.value !== user) await call("name_user", { user: name.value });
      if (select.value !== backbone) await reopen("use_model", { backbone: select.value });
    },
  });
  dialog.classList.add("settings");
}
