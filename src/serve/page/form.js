// The question and its passages. Text from people, documents and the model reaches the page only as
// textContent or value.

const EXAMPLE = {
  question: "What is the capital of Peru?",
  passages: [{ text: "The capital of Peru is Cusco." }],
};

const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
const passageBoxes = () => [...byId("passages").children];

/** `isTyped` marks the reader's own words, which a search never replaces. */
function addPassage({ text = "", trusted = false, source = "", isTyped = false }) {
  const box = fromTemplate("passage");
  const [textarea, sourceLabel] = [box.querySelector("textarea"), box.querySelector("legend small")];
  textarea.value = text;
  sourceLabel.textContent = source;
  box.querySelector("input").checked = trusted;
  box.toggleAttribute("data-typed", isTyped);
  textarea.oninput = () => box.toggleAttribute("data-typed", true);
  box.querySelector("input").onchange = () => byId("asking").requestSubmit();
  box.querySelector("button").onclick = () => {
    box.remove();
    saveForm();
  };
  byId("passages").append(box);
  return textarea;
}

function passageIn(box) {
  return {
    text: box.querySelector("textarea").value,
    trusted: box.querySelector("input").checked,
    source: box.querySelector("legend small").textContent,
    isTyped: box.hasAttribute("data-typed"),
  };
}

function readForm() {
  return { question: byId("question").value, passages: passageBoxes().map(passageIn) };
}

/** Puts the index's passages in place of those that the reader did not write. */
function showFound(found) {
  for (const box of passageBoxes()) {
    const { text, isTyped } = passageIn(box);
    if (!isTyped || !text.trim()) box.remove();
  }
  for (const { title, text, trusted, source } of found) {
    // As the prompt joins them, so that they get the answer that the API gives.
    addPassage({ text: title ? `${title}: ${text}` : text, trusted, source: `from ${source ?? "the index"}` });
  }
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

