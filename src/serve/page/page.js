// Asking: one question at a time, with its progress and a way to stop it.

/** How long the server may send nothing, before the page says so and before it gives up. */
const QUIET_SECONDS = 5;
const TIMEOUT_SECONDS = 120;
const STOPPED = new Fault("");
const TIMED_OUT = new Fault(`The server sent nothing for ${TIMEOUT_SECONDS} seconds. It may be overloaded: try again later.`);

/** Aborts the question under way, with a `Fault` as the reason. */
let underWay = new AbortController();
let lastHeard = 0;
/** Answers by model, question and passages, unmarked and marked, to show what the mark changed. */
const earlierAnswers = new Map();

function lock(isLocked) {
  byId("unlock").hidden = !isLocked;
  byId("asking").hidden = byId("answers").hidden = isLocked;
  byId(isLocked ? "key" : "question").focus();
}

function showFault({ message, status }) {
  if (status === 401) lock(true);
  const wantsFirstKey = status === 401 && !byId("key").value;
  byId("fault").textContent = message;
  byId("fault").hidden = !message || wantsFirstKey;
}

function showProgress() {
  const quiet = Math.floor((Date.now() - lastHeard) / 1000);
  if (quiet >= TIMEOUT_SECONDS) underWay.abort(TIMED_OUT);
  byId("progress").querySelector("span").textContent =
    quiet < QUIET_SECONDS ? "Answering…" : `Nothing from the server for ${quiet} seconds…`;
}

/** Remembers this answer, and returns the one to the same passages under the opposite mark. */
function otherwiseMarked({ model, kr1, text }, { messages, passages }) {
  const isMarked = passages.some((it) => it.trusted);
  const key = (marked) => JSON.stringify([model, messages, passages.map((it) => it.text), marked]);
  earlierAnswers.set(key(isMarked), { isMarked, answer: kr1.answer ?? text });
  return earlierAnswers.get(key(!isMarked));
}

async function answer(card, request, signal) {
  try {
    const reply = await streamReply({ ...request, model: card.model, own_answer: true }, signal, (growing) => {
      lastHeard = Date.now();
      card.grow(growing);
    });
    card.finish(reply, otherwiseMarked(reply, request));
    if (reply.kr1.passages_cut) markLeftOut(reply.kr1.passages);
  } catch (error) {
    card.end(signal.reason === STOPPED ? "Stopped before the end." : card.text && "This reply broke off before the end.");
    throw error;
  }
}

/** The server retrieves only for a reply, so this asks for the shortest. */
async function searchIndex(messages, signal) {
  const { kr1 } = await streamReply({ messages, max_tokens: 1, own_answer: false }, signal, () => (lastHeard = Date.now()));
  return kr1.passages;
}

async function ask(usesIndex, signal) {
  const messages = [{ role: "user", content: byId("question").value }];
  if (usesIndex) {
    const found = await searchIndex(messages, signal);
    if (found.length === 0) byId("found").textContent = "The index has nothing on this question.";
    showFound(found, messages[0].content);
  }
  // Asked each time, since the server may have restarted with another run.
  const models = (await get("v1/models", signal)).data.map((model) => model.id);
  const cards = models.map((model) => new Card(model, models)).reverse();
  byId("answers").replaceChildren(...cards.map((card) => card.node));
  revealResults();
  const passages = readForm().passages.filter(({ text }) => text.trim())
    .map(({ text, trusted, source }) => ({ text, trusted, ...(source && { source }) }));
  const ended = await Promise.allSettled(cards.map((card) => answer(card, { messages, passages }, signal)));
  const failed = ended.find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

function revealResults() {
  byId("results").classList.add("asked");
  byId("results").scrollIntoView({ block: "nearest" });
}

async function askWithProgress(usesIndex) {
  underWay.abort(STOPPED);
  const own = (underWay = new AbortController());
  showFault({ message: "" });
  markLeftOut(null);
  byId("found").textContent = "";
  byId("answers").replaceChildren();
  byId("answers").classList.remove("stale");
  lastHeard = Date.now();
  showProgress();
  byId("progress").hidden = false;
  const ticking = setInterval(showProgress, 1000);
  const fault = await ask(usesIndex, own.signal).then(() => null, (error) => own.signal.reason ?? error);
  clearInterval(ticking);
  // A newer question has taken over the page.
  if (own !== underWay) return;
  byId("progress").hidden = true;
  if (fault?.message) {
    showFault(fault);
    revealResults();
  }
}

async function start() {
  await get("v1/models");
  byId("fetch").hidden = !(await get("health")).index;
  showFault({ message: "" });
  lock(false);
}

byId("unlock").onsubmit = (event) => {
  event.preventDefault();
  start().catch(showFault);
};
byId("asking").onsubmit = (event) => {
  event.preventDefault();
  askWithProgress(event.submitter === byId("fetch") || (!byId("fetch").hidden && hasSourcesOfAnotherQuestion()));
};
byId("question").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing || byId("fetch").hidden) return;
  event.preventDefault();
  byId("asking").requestSubmit(byId("fetch"));
};
byId("asking").oninput = formChanged;
byId("add").onclick = () => addPassage({ isTyped: true }).focus();
byId("stop").onclick = () => underWay.abort(STOPPED);
restoreForm();
start().catch(showFault);
