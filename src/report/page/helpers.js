"use strict";

const byId = (id) => document.getElementById(id);

/** Strings go in as text nodes, so users' text is never read as HTML. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

/** Gives a menu new options, and chooses `wanted` if they have it. */
function offer(select, options, wanted, fallback) {
  select.replaceChildren(...options.map(([text, value]) => new Option(text, value)));
  select.value = options.some(([, value]) => value === wanted) ? wanted : fallback;
}

/**
 * All that the reader has chosen. The page is drawn from this alone, and it is kept in the history,
 * so that controls and figures still agree after Back or a reload. A renewed report starts afresh.
 */
const choices = history.state?.written === document.lastModified ? history.state : { written: document.lastModified };
/** Each draws one part of the page from `choices`. */
const drawers = [];
let saving;

function choose(changes) {
  Object.assign(choices, changes);
  drawers.forEach((draw) => draw());
  // Browsers refuse to rewrite the history as often as a slider moves.
  clearTimeout(saving);
  saving = setTimeout(saveChoices, 200);
}

function saveChoices() {
  history.replaceState(choices, "");
}

