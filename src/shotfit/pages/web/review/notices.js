import { make } from "../components/dom.js";
import { data } from "../components/embedded.js";
import { number } from "../components/format.js";
import { isMultiple } from "./keywords.js";
import { isSample, pictures } from "./pictures.js";

const notice = (id, hidden, ...words) => make("p.notice", { id, hidden }, ...words);
const command = (text) => make("code", {}, text);

export const unsaved = make(
  "p.notice.bad",
  { id: "unsaved", hidden: true },
  "This browser will not keep your work. Download it before you leave.",
);

function nextStep() {
  if (data.is_for_colleague) return ["Send answers.csv, from your downloads, to whoever gave you this page."];
  if (isSample) return ["Give the table to ", command("shotfit audit --answers answers.csv")];
  const fit = command(`shotfit fit labelled/ corrections.csv${isMultiple ? " --multi-label" : ""} -o my.shotfit`);
  return ["To learn from them, give the table after your first labels: ", fit];
}

export const afterDownload = notice("next", true, ...nextStep());

function task() {
  if (isMultiple && isSample) return "These pictures were drawn at random, to measure the model. In order and leaving none out, give each all its keywords and confirm it with its tick, or say “No keywords”. Press Download when you stop.";
  if (isMultiple) return "Dashed keywords are guesses. Click a wrong one to take it off, and click a picture to give it another. Then accept all shown, and press Download.";
  if (!isSample) return "Click any picture whose label is wrong, and choose its class. Accept the rest. Then press Download.";
  const how = data.is_for_colleague
    ? "Give each its class, in order and leaving none out, and press Download when you stop."
    : "Answer every one: its guess stays hidden until you have.";
  return `These pictures were drawn at random, to measure the model. ${how} “None of these” is an answer too.`;
}

const kept = data.kind === "search" ? "the best matches" : "those most worth your time";

export const notices = [
  unsaved,
  afterDownload,
  notice("blind", !isSample && !data.is_for_colleague, task()),
  notice(
    "partial",
    pictures.length === data.total,
    `This page holds ${number(pictures.length)} of ${number(data.total)} images: ${kept}. ` +
      "The class counts are of all the images.",
  ),
];
