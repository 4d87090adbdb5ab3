// What every tab has of the project as a whole: Settings, Home, notes, and the job that is running.

import { button, byId, make, refill } from "../components/dom.js";
import { counted } from "../components/format.js";
import { ask } from "../components/question.js";
import { complain, tell } from "../components/toast.js";
import { goTo } from "../home/opening.js";
import { call } from "./api.js";
import { jobs, notice, progressBar } from "./jobs.js";
import { fetchCloudFiles, offerLastName, showSettings } from "./settings.js";
import { refresh, settled } from "./store.js";

/**
 * @typedef {{kind: string, text: string}} Notice
 * @typedef {object} Activity
 * @property {import("./jobs.js").Job[]} jobs
 * @property {Notice[]} notices
 * @property {string[]} notes
 * @property {boolean} is_reading
 * @property {boolean} is_paused
 */

const POLL = { busy: 500, idle: 2000 }; // milliseconds

const running = () => [...jobs.latest.values()].filter((job) => job.state === "running");

async function leave() {
  await settled();
  // It is closed already if another tab has left it.
  await call("close_project").catch(() => {});
  goTo("home");
}

export function goHome() {
  const [job] = running();
  if (!job) return leave();
  const body = [make("p", {}, `${job.title} is still going on. Leaving the project cancels it.`)];
  return ask({ title: "Go home now?", body, verb: "Go home", dismiss: "Stay", act: leave });
}

/** @param {Activity} activity */
function showNotes({ notices, notes }) {
  /** @type {Record<string, [() => unknown, string]>} */
  const remedies = {
    cloud: [fetchCloudFiles, "Fetch them"],
    unreachable: [showSettings, "Settings"],
  };
  /** @param {Notice} own */
  function row({ kind, text }) {
    const [act, verb] = remedies[kind] ?? [];
    const go = () => {
      dialog.close();
      return act();
    };
    return make("li", {}, make("span.about", {}, text), verb && button("", go, verb));
  }
  const rows = [...notices, ...notes.map((text) => ({ kind: "", text }))].map(row);
  const dismiss = notes.length > 0 && { verb: "Got it", act: () => call("dismiss_notes") };
  const body = [make("ul.rows", {}, rows)];
  const dialog = ask({ title: "About this archive", body, dismiss: "Close", ...dismiss });
}

/** The header's buttons. It also fills the end of the line below, whose height never changes. */
export function projectTools() {
  const [bar, buttons] = [progressBar(), make("div.toolbar")];
  byId("activity")?.after(make("div.going-on", {}, bar.element, buttons));

  /** @type {Set<number>} */
  const watched = new Set();
  jobs.onChange = () => {
    bar.show(running()[0]);
    for (const job of jobs.latest.values()) {
      if (job.state === "running") watched.add(job.id);
      else if (watched.delete(job.id) && !document.querySelector(`[data-job="${job.kind}"]`)) {
        (job.state === "failed" ? complain : tell)(job.words);
      }
    }
    document.dispatchEvent(new Event("jobs"));
  };

  /** @param {Activity} activity */
  function paint(activity) {
    const { notices, notes, is_reading, is_paused } = activity;
    const count = notices.length + notes.length;
    const press = (/** @type {string} */ name) => () => call(name).then(refresh);
    activity.jobs.forEach(notice);
    refill(buttons, [notices, notes, is_reading, is_paused], () => [
      is_paused && button(".quiet", press("look_again"), "Go on reading"),
      is_reading && !is_paused && button(".quiet", press("pause"), "Pause"),
      count > 0 && button(".quiet.notes", () => showNotes(activity), counted(count, "note")),
    ]);
  }

  async function poll() {
    // The overview's own poll tells of a server that has gone.
    const activity = await call("activity").catch(() => null);
    if (activity) paint(activity);
    setTimeout(poll, running().length || activity?.is_reading ? POLL.busy : POLL.idle);
  }
  setTimeout(poll);
  setTimeout(offerLastName);
  return make(
    "div.project-tools",
    {},
    button(".quiet", showSettings, "Settings"),
    button(".quiet", goHome, "Home"),
  );
}
