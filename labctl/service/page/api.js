// Requests to the service. The token is sent only as a header.

import { getToken } from "./token.js";

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class NetworkError extends Error {
  message = "The service doesn't answer. This page reconnects by itself.";
}

/** Return the response to `api/${path}`. A `body` is a FormData or a value to send as JSON. */
export async function sendRequest(method, path, body, signal) {
  const token = getToken();
  const isJson = body !== undefined && !(body instanceof FormData);
  const headers = { authorization: `Bearer ${(token ?? "").replace(/[^ -~]/g, "")}`, ...(isJson && { "content-type": "application/json" }) };
  const response = await fetch(`api/${path}`, { method, headers, signal, body: isJson ? JSON.stringify(body) : body }).catch((error) => {
    if (error.name === "AbortError") throw error;
    dispatchEvent(new Event("disconnect"));
    throw new NetworkError();
  });
  if (response.status === 401 && token === getToken()) dispatchEvent(new Event("unauthorized"));
  if (response.ok) return response;
  const { error = `The service answered with status ${response.status}.` } = await response.json().catch(() => ({}));
  throw new ApiError(error, response.status);
}

export const getRunPath = (id) => `runs/${encodeURIComponent(id)}`;
export const getJson = async (path, signal) => (await sendRequest("GET", path, undefined, signal)).json();
export const postRequest = async (path, body, signal) => (await sendRequest("POST", path, body, signal)).json();

/** Return form data with each of `fields` that is set. A list repeats its key, and a chosen file keeps its path. */
export function makeFormData(fields) {
  const formData = new FormData();
  for (const [name, values] of Object.entries(fields)) {
    for (const value of [values].flat().filter((item) => item != null && item !== "")) {
      value.file ? formData.append(name, value.file, value.path) : formData.append(name, value);
    }
  }
  return formData;
}

/** Return `count` items from `offset` of the list `key` in a job's result, fetching those that its status omits. */
export async function getItems(job, key, offset = 0, count = Infinity) {
  const stop = Math.min(offset + count, countItems(job, key));
  const items = (job[key] ?? []).slice(offset, stop);
  while (offset + items.length < stop) {
    const query = new URLSearchParams({ key, offset: offset + items.length, limit: Math.min(100, stop - offset - items.length) });
    items.push(...(await getJson(`${getRunPath(job.id)}/items?${query}`)));
  }
  return items;
}

export const countItems = (job, key) => job.abridged?.[key] ?? job[key]?.length ?? 0;

/** Yield a job's events as [name, data]. EventSource can't send a header, so the stream is parsed here. */
export async function* streamEvents(id, signal) {
  const response = await sendRequest("GET", `${getRunPath(id)}/events`, undefined, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const readChunk = () => reader.read().catch((error) => Promise.reject(error.name === "AbortError" ? error : new NetworkError()));
  for (let buffer = "", chunk; !(chunk = await readChunk()).done; ) {
    const blocks = (buffer + chunk.value).split("\n\n");
    buffer = blocks.pop();
    for (const block of blocks) {
      const event = /^event: (\w+)\ndata: (.*)$/s.exec(block);
      if (event) yield [event[1], JSON.parse(event[2])];
    }
  }
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

/** Call `action` every `intervalMs`, until `signal` aborts. */
export async function startPolling(action, intervalMs, signal) {
  while (!signal?.aborted) {
    await action();
    await sleep(intervalMs);
  }
}
