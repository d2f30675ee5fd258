// What the whole page does: choosing a test, copying tables, printing.

/** The answers follow the menu, except to the average, which has none. */
function setUpSections(menu) {
  menu.oninput = () => {
    const hasAnswers = menu.selectedIndex < byId("answer-set").length;
    choose({ section: menu.value, ...(hasAnswers && { "answer-set": menu.value, page: 0 }) });
  };
  drawers.push(() => {
    menu.value = choices.section ?? menu.value;
    for (const part of document.querySelectorAll("[data-section]")) part.hidden = part.dataset.section !== menu.value;
  });
}

/** Pointing at anything of one method dims the other methods nearby. */
function setUpHighlights(area) {
  const highlight = (name) => {
    for (const mark of area.querySelectorAll("[data-series]")) {
      mark.classList.toggle("dimmed", name !== undefined && mark.dataset.series !== name && !mark.matches("tr"));
    }
  };
  for (const type of ["mouseover", "focusin"]) {
    area.addEventListener(type, ({ target }) => highlight(target.closest("[data-series]")?.dataset.series));
  }
  for (const type of ["mouseleave", "focusout"]) area.addEventListener(type, () => highlight(undefined));
}

function setUpCopy(button) {
  // A page that is served without TLS has no clipboard.
  button.hidden = !navigator.clipboard;
  button.onclick = async () => {
    button.textContent = await navigator.clipboard.writeText(button.dataset.copy).then(() => "Copied", () => "Not allowed to copy");
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
}

function setUpDownload(button) {
  // Excel reads a CSV file as UTF-8 only after a byte order mark.
  const href = () => `data:text/csv;charset=utf-8,${encodeURIComponent(`\ufeff${button.dataset.download}`)}`;
  button.onclick = () => element("a", { href: href(), download: button.dataset.name }).click();
}

function setUpPrinting() {
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details.table:not([open])")];
    for (const table of folded) table.open = true;
  });
  addEventListener("afterprint", () => folded.forEach((table) => (table.open = false)));
}

if (byId("section")) setUpSections(byId("section"));
if (byId("answers")) setUpAnswers(JSON.parse(byId("answer-data").textContent));
document.querySelectorAll("#verdict [data-section]").forEach(setUpVerdict);
document.querySelectorAll("[data-highlights]").forEach(setUpHighlights);
document.querySelectorAll("[data-copy]").forEach(setUpCopy);
document.querySelectorAll("[data-download]").forEach(setUpDownload);
setUpPrinting();
// A link within the page makes a new entry in the history, and leaving may come before the timer.
for (const type of ["hashchange", "pagehide"]) addEventListener(type, saveChoices);
drawers.forEach((draw) => draw());
