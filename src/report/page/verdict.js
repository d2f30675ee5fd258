// The slider, and any two methods side by side. Every figure and verdict was computed beforehand.

const OUTCOME_WORDS = { "within-noise": "within noise", "too-few-rows": "too few rows" };

/** Shows the stop that is nearest the chosen share, which holds for every set. */
function setUpSlider(card, slider) {
  const stops = [...card.querySelectorAll("template")];
  const distances = () => stops.map((stop) => Math.abs(stop.dataset.share - choices.share));
  slider.oninput = () => choose({ share: Number(stops[slider.value].dataset.share) });
  drawers.push(() => {
    if (choices.share !== undefined) slider.value = distances().indexOf(Math.min(...distances()));
    const { content, dataset } = stops[slider.value];
    for (const part of [".finding", ".ranking"]) {
      card.querySelector(part).replaceWith(content.querySelector(part).cloneNode(true));
    }
    card.querySelector("output").value = dataset.words;
    card.style.setProperty("--share", dataset.share);
    slider.ariaValueText = content.querySelector("h2").textContent;
    for (const part of card.querySelectorAll("[data-subject]")) part.hidden = part.dataset.subject !== dataset.about;
  });
}

function figureCell([text, interval, outcome]) {
  const cell = element("td", { className: outcome ?? "" }, `${text} `, element("small", {}, interval ?? ""));
  if (outcome) cell.append(element("small", {}, OUTCOME_WORDS[outcome] ?? outcome));
  return cell;
}

function setUpPairs(card, slider) {
  const { systems, opening, stops, subsets } = JSON.parse(card.querySelector("script").textContent);
  const menus = [...card.querySelectorAll("select")];
  for (const menu of menus) menu.oninput = () => choose({ [menu.id]: menu.value });
  drawers.push(() => {
    menus.forEach((menu, at) => offer(menu, systems.map((name) => [name, name]), choices[menu.id], opening[at]));
    const [one, other] = menus.map((menu) => menu.selectedIndex);
    const line = ({ label, figures, leads }) =>
      element("tr", {}, element("th", { scope: "row" }, label), ...[figures[one], figures[other], leads[one][other]].map(figureCell));
    card.querySelector("tbody").replaceChildren(...[stops[slider?.value ?? 0], ...subsets].map(line));
  });
}

function setUpVerdict(section) {
  const [slider, pairs] = [section.querySelector(".slider input"), section.querySelector(".pairs")];
  if (slider) setUpSlider(section.querySelector(".verdict"), slider);
  if (pairs) setUpPairs(pairs, slider);
}

