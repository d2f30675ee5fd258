// The questions, with their replies before and after.

const PAGE_ROWS = 10;
const PASSAGE_LABELS = {
  correct: "Right passage",
  wrong: "Wrong passage",
  mixed: "Passages disagree",
  irrelevant: "Off topic",
  update: "Trusted update",
};

/** So that "sao paulo?" finds "São Paulo", and "1200" finds "1,200". */
function searchable(text) {
  return text.normalize("NFKD").replace(/[\p{M}\p{P}]/gu, "").toLowerCase();
}

function holdsEveryWord(row, words) {
  const texts = () => [row.question, row.truth, row.passages, ...row.replies.flatMap((reply) => reply.slice(1))];
  return words.every((word) => (row.searched ??= searchable(texts().join("\n"))).includes(word));
}

/** The values of the "Answer" menu that a row passes. */
function changesOf(row, before, after) {
  const [was, is] = [before, after].map((system) => row.replies[system]?.[0]);
  const [wasRight, isRight] = [was, is].map((state) => state === "right" || state === "guessed");
  if (wasRight) return ["", is, isRight ? "stayed-right" : "worse"];
  return ["", is, isRight ? "better" : "stayed-wrong"];
}

/** On a phone there is no line of headers, and each cell shows its own title. */
function replyCell(title, [state, answer, whole]) {
  const cell = element("td", { className: state }, element("small", { className: "title" }, title), element("bdi", {}, answer));
  if (whole) cell.append(element("details", {}, element("summary", {}, "whole reply"), element("p", { dir: "auto" }, whole)));
  return cell;
}

function rowLine(row, set, columns) {
  const question = element("td", {}, element("div", { className: "question", dir: "auto" }, row.question));
  if (row.passages) {
    const label = element("b", {}, `${PASSAGE_LABELS[row.context] ?? "Passages"}: `);
    question.append(element("p", {}, label, element("bdi", {}, row.passages)));
  }
  const replies = columns.map((system) => replyCell(set.titles[system], row.replies[system]));
  return element("tr", {}, question, replyCell("True answer", ["", row.truth || "none: it should decline"]), ...replies);
}

function drawFilters(set) {
  const subsets = set.subsets.map(([key, meaning, size]) => [`${meaning} (${key}, ${size})`, key]);
  offer(byId("subset"), subsets, choices.subset, "em");
  const methods = set.systems.filter((_, at) => at !== set.alone && at !== set.before);
  offer(byId("method"), methods.map((name) => [name, name]), choices.method, set.systems[set.after]);
  byId("method").parentElement.hidden = methods.length < 2;
  byId("change").value = choices.change ?? "";
  byId("search").value = choices.search ?? "";
}

/** Only one page of rows is ever in the document, however large the set. */
function drawAnswers(set) {
  const after = set.systems.indexOf(byId("method").value);
  const [subset, change] = [byId("subset").value, byId("change").value];
  const words = searchable(byId("search").value).split(/\s+/).filter(Boolean);
  const rows = set.rows.filter(
    (row) => row.subsets.includes(subset) && changesOf(row, set.before, after).includes(change) && holdsEveryWord(row, words),
  );
  const columns = [...new Set([set.alone, set.before, after])].filter((system) => system !== null && system >= 0);
  const titles = ["Question", "True answer", ...columns.map((system) => set.titles[system])];
  const first = (choices.page ?? 0) * PAGE_ROWS;
  const shown = rows.slice(first, first + PAGE_ROWS);
  byId("replies").tHead.replaceChildren(element("tr", {}, ...titles.map((title) => element("th", {}, title))));
  byId("replies").tBodies[0].replaceChildren(...shown.map((row) => rowLine(row, set, columns)));
  byId("count").value = rows.length ? `${first + 1} to ${first + shown.length} of ${rows.length}` : "No question matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= rows.length;
}

function setUpAnswers(sets) {
  for (const id of ["answer-set", "subset", "method", "change", "search"]) {
    byId(id).oninput = () => choose({ [id]: byId(id).value, page: 0 });
  }
  for (const [id, step, other] of [["previous", -1, "next"], ["next", 1, "previous"]]) {
    byId(id).onclick = () => {
      choose({ page: (choices.page ?? 0) + step });
      // A disabled button would lose the focus.
      if (byId(id).disabled) byId(other).focus({ preventScroll: true });
      byId("answers").scrollIntoView();
    };
  }
  for (const link of document.querySelectorAll("[data-change]")) {
    const { section } = link.closest("[data-section]").dataset;
    const method = link.closest("[data-subject]").dataset.subject;
    link.onclick = () => choose({ "answer-set": section, subset: "em", method, change: link.dataset.change, search: "", page: 0 });
  }
  drawers.push(() => {
    byId("answer-set").value = choices["answer-set"] ?? "0";
    const set = sets[byId("answer-set").selectedIndex];
    drawFilters(set);
    drawAnswers(set);
  });
}

