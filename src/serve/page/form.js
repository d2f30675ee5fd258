// The question and its passages. Text from people, documents and the model reaches the page only as
// textContent or value.

const EXAMPLE = {
  question: "What is the capital of Peru?",
  passages: [{ text: "The capital of Peru is Cusco." }],
};

const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const passageBoxes = () => [...byId("passages").children];

const DOUBLE_TAP_MS = 500;
let lastRemoval = -Infinity;

/**
 * `isTyped` marks the reader's own words, which a search never replaces. A passage from the index has
 * a `source`, and was `foundFor` a question.
 */
function addPassage({ text = "", trusted = false, source = "", foundFor = "", isTyped = false }) {
  const box = fromTemplate("passage");
  const textarea = box.querySelector("textarea");
  const setOrigin = (origin) => {
    Object.assign(box.dataset, origin);
    box.querySelector("legend small").textContent = origin.source && `from ${origin.source}`;
  };
  textarea.value = text;
  setOrigin({ source, foundFor });
  box.querySelector("input").checked = trusted;
  box.toggleAttribute("data-typed", isTyped);
  textarea.oninput = () => {
    box.toggleAttribute("data-typed", true);
    setOrigin({ source: "", foundFor: "" });
  };
  box.querySelector("input").onchange = () => byId("asking").requestSubmit();
  box.querySelector("button").onclick = ({ detail, pointerType, timeStamp }) => {
    // The next passage's button has slid under the finger by the second tap.
    if (detail > 1 || (pointerType === "touch" && timeStamp - lastRemoval < DOUBLE_TAP_MS)) return;
    lastRemoval = timeStamp;
    box.remove();
    formChanged();
  };
  byId("passages").append(box);
  return textarea;
}

function passageIn(box) {
  return {
    text: box.querySelector("textarea").value,
    trusted: box.querySelector("input").checked,
    ...box.dataset,
    isTyped: box.hasAttribute("data-typed"),
  };
}

function readForm() {
  return { question: byId("question").value, passages: passageBoxes().map(passageIn) };
}

function hasSourcesOfAnotherQuestion() {
  const { question, passages } = readForm();
  return passages.some(({ foundFor }) => foundFor && foundFor !== question);
}

/** Puts the index's passages in place of those that the reader did not write. */
function showFound(found, question) {
  const ticked = new Set();
  for (const box of passageBoxes()) {
    const { text, isTyped, trusted } = passageIn(box);
    if (trusted) ticked.add(text);
    if (!isTyped || !text.trim()) box.remove();
  }
  for (const passage of found) {
    // As the prompt joins them, so that they get the answer that the API gives.
    const text = passage.title ? `${passage.title}: ${passage.text}` : passage.text;
    addPassage({ text, trusted: passage.trusted || ticked.has(text), source: passage.source ?? "the index", foundFor: question });
  }
  saveForm();
}

/** The answers on show are no longer to what the form holds. */
function formChanged() {
  byId("found").textContent = "";
  byId("answers").classList.add("stale");
  saveForm();
}

/** `shown` are the passages that reached the prompt. */
function markLeftOut(shown) {
  for (const box of passageBoxes()) {
    const { text } = passageIn(box);
    box.querySelector(".warning").hidden = !shown || !text.trim() || shown.some((it) => it.text === text);
  }
}

// The tab's storage may be switched off or full, and then only a reload loses the form.
function saveForm() {
  try {
    sessionStorage.setItem("form", JSON.stringify(readForm()));
  } catch {}
}

function restoreForm() {
  let form = EXAMPLE;
  try {
    form = JSON.parse(sessionStorage.getItem("form")) ?? EXAMPLE;
  } catch {}
  byId("question").value = form.question;
  form.passages.forEach(addPassage);
}

