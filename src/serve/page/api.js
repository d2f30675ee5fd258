// Calls to the server, with every failure put into words for the reader.
"use strict";

const byId = (id) => document.getElementById(id);

const FAULTS_BY_STATUS = {
  401: "That key is wrong.",
  413: "The question and its passages are too long to send. Shorten or remove a passage.",
  429: "The server is busy with other questions. Try again in a moment.",
  500: "The server failed on this question. Try again; whoever runs it can find the cause in its log.",
  502: "The model's server is not answering. It may be restarting: try again in a moment.",
  503: "The model's server is stopping or starting. Try again in a moment.",
  504: "The model took too long to answer. Try again, or with a shorter passage.",
};
const RETRIEVAL_FAULT = "The search index is not answering. You can still type a passage and ask.";
const BROKE_OFF = "The connection broke before the reply was finished. Ask again.";

class Fault extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** `error` is the server's own account. A proxy's page has none. */
function faultOf(status, error) {
  if (error?.code === "retrieval_failed") return new Fault(RETRIEVAL_FAULT, status);
  const cause = error?.message ?? `status ${status}`;
  return new Fault(FAULTS_BY_STATUS[status] ?? `The server would not take this question: ${cause}.`, status);
}

async function call(route, options = {}) {
  const key = byId("key").value.trim();
  const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
  const response = await fetch(route, { ...options, headers }).catch(() => {
    throw new Fault("The server cannot be reached. Check that it is running, and your connection.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw faultOf(response.status, body?.error);
}

async function get(route, signal) {
  return (await call(route, { signal })).json().catch(() => {
    throw new Fault("Something other than kr1 answered, such as a proxy's login page. Reload this page.");
  });
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines.filter((it) => it.startsWith("data: {"))) yield JSON.parse(line.slice("data: ".length));
  }
}

/** Gives `onGrowth` the reply each time that it grows, and returns it only if it came whole. */
async function streamReply(request, signal, onGrowth) {
  const body = JSON.stringify({ ...request, stream: true });
  const response = await call("v1/chat/completions", { method: "POST", body, signal });
  const reply = { text: "" };
  try {
    for await (const { error, model, choices, kr1 } of chunksOf(response)) {
      if (error) throw faultOf(500, error);
      // Another server's stream may have chunks with no choice.
      reply.text += choices[0]?.delta?.content ?? "";
      reply.finishReason ??= choices[0]?.finish_reason;
      onGrowth(Object.assign(reply, { model: model || reply.model, kr1 }));
    }
  } catch (error) {
    throw error instanceof Fault ? error : new Fault(BROKE_OFF);
  }
  if (!reply.kr1) throw new Fault(BROKE_OFF);
  // The note gets a place of its own.
  if (reply.kr1.note) reply.text = reply.text.slice(0, -reply.kr1.note.length);
  return reply;
}

