// What Browse shows for one choice of filters: its first sections, and a way to get more.
import { make } from "../../components/dom.js";
import { counted } from "../../components/format.js";
import { tell } from "../../components/toast.js";
import { unreadableList } from "../../components/unreadable.js";
import { call, pictureOf, pictures } from "../api.js";
import { store } from "../store.js";

const AT_A_TIME = 60;
const WHOLE = { hasMore: () => false, more: () => [] };

async function matching(wanted) {
  const field = store.now.field.id;
  const { pictures: ids, total, note } = await call("browse", wanted, field);
  const size = ids.length;
  const more = () => pictures("show", { pictures: ids.splice(0, AT_A_TIME) }, field);
  const unit = wanted.like || wanted.words.trim() ? ["best match", "best matches"] : ["picture"];
  const sections = [{ pictures: await more() }];
  return { sections, total, size, unit, note, more, hasMore: () => ids.length > 0 };
}

async function copies({ start }, isWanted) {
  let found = await call("near_copies", { start, seconds: 1 });
  while (!found && isWanted()) {
    tell("Comparing every picture. In a large archive that takes minutes.");
    found = await call("near_copies", { start, seconds: 2 });
  }
  const { groups = [], total = 0 } = found ?? {};
  const sections = groups.map((group) => ({
    heading: make("h2", {}, `${counted(group.length, "file")} of one picture`),
    pictures: group.map(pictureOf),
  }));
  const unit = ["picture with copies", "pictures with copies"];
  return { ...WHOLE, sections, total, size: groups.length, unit };
}

async function unreadable() {
  const total = store.now.states.unreadable;
  const extra = unreadableList(await call("unreadable"), total);
  return { ...WHOLE, sections: [], total, size: total, unit: ["file"], extra };
}

export function openListing(wanted, isWanted) {
  const open = { copies, unreadable }[wanted.state] ?? matching;
  return open(wanted, isWanted);
}
