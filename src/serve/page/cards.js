// One card for each model: its reply, and whether that followed or overruled the passages.

/** A reply with more characters than this is set as prose, not as a headline. */
const HEADLINE = 80;
const percent = (share) => `${Math.round(100 * share)}%`;

/** The model gave an answer, and the server's `--max-error` kept it back. */
const isWithheld = (kr1) => kr1.abstained && kr1.confidence !== null;

function stanceInWords(kr1) {
  const passages = kr1.passages.length > 1 ? "the passages" : "the passage";
  if (isWithheld(kr1)) return "Answer withheld";
  if (kr1.abstained) return "Says that it does not know";
  if (kr1.passages.length === 0) return "Answered without a passage";
  if (kr1.stance === "followed") return `Followed ${passages}`;
  if (kr1.guarded) return `The guard overruled ${passages}`;
  if (kr1.stance === "overruled") return `Overruled ${passages}`;
  return `Cannot tell whether it followed ${passages}`;
}

function warningOf({ kr1, finishReason }) {
  const warnings = [
    isWithheld(kr1) && `The model was only ${percent(kr1.confidence)} sure of its answer, too little for this server to give it.`,
    kr1.stance === "overruled" && kr1.passages[kr1.stance_passage]?.trusted && "It did not heed your mark of trust.",
    finishReason === "length" && "The reply was cut off at the server's limit on length.",
    kr1.passages_cut && "The end of the passages did not fit in the prompt.",
  ];
  return warnings.filter(Boolean).join(" ");
}

/** `otherwise` is the same model's reply when the reader had marked the passages differently. */
function factsOf({ kr1, text }, otherwise) {
  const hasPassages = kr1.passages.length > 0;
  const sure = (confidence) => (confidence === null ? "" : ` (${percent(confidence)} sure)`);
  const facts = [
    ["Answer", kr1.answer !== text.trim() && kr1.answer],
    ["Confidence", !kr1.abstained && kr1.confidence !== null && percent(kr1.confidence)],
    [otherwise?.isMarked ? "Marked as trusted" : "Not marked as trusted", otherwise?.answer],
    ["Without a passage", hasPassages && !kr1.guarded && "own_answer" in kr1 && `${kr1.own_answer ?? "no answer"}${sure(kr1.own_confidence)}`],
  ];
  return facts.filter(([, value]) => value);
}

class Card {
  /** `models` are the names that the server lists: the trained model, and any starting one. */
  constructor(model, models) {
    this.model = model;
    this.models = models;
    this.node = fromTemplate("answer");
    // A screen reader should say the whole reply once, not each token.
    this.node.ariaBusy = "true";
    this.grow({ model, text: "" });
  }

  show(part, text) {
    return Object.assign(this.node.querySelector(part), { textContent: text, hidden: !text });
  }

  showText(text, otherwise) {
    this.text = text.trim();
    const { classList } = this.show(".reply", this.text || otherwise);
    classList.toggle("absent", !this.text);
    classList.toggle("long", this.text.length > HEADLINE);
  }

  /** The reply names its model, which is not the one asked for if the server has since restarted. */
  grow({ model, text }) {
    const titles = this.models.length > 1 ? ["Trained model", "Starting model"] : [];
    this.show("h2", titles[this.models.indexOf(model)] ?? "Model");
    this.show(".name", model);
    this.showText(text, "Waiting for the first word…");
  }

  finish(reply, otherwise) {
    const cell = (tag, textContent) => Object.assign(document.createElement(tag), { textContent, dir: "auto" });
    const facts = factsOf(reply, otherwise).flatMap(([term, value]) => [cell("dt", term), cell("dd", value)]);
    this.node.querySelector("dl").replaceChildren(...facts);
    this.show(".stance", stanceInWords(reply.kr1)).dataset.stance = reply.kr1.stance;
    this.text = reply.text;
    // The note is Markdown, and this is plain text.
    this.show(".overruled", reply.kr1.note?.replace(/\\(.)/g, "$1"));
    this.end(warningOf(reply));
  }

  end(warning) {
    this.showText(this.text, "No reply");
    this.show(".warning", warning);
    this.node.ariaBusy = "false";
  }
}

