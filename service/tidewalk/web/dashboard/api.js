// Asking the worker again and again, for as long as the page is in sight.

import { useEffect, useState } from "./vendor/libraries.js";

const PATIENCE_MS = 8000;
const RETRY_MS = 1500;

export function questionUrl(network, question, parameters = {}) {
  return `api/${network.kind}s/${network.name}/${question}?${new URLSearchParams(parameters)}`;
}

/** Resolves to `{answer}` or `{error, status}`. The status is 0 if the worker did not answer. */
async function get(url, signal) {
  try {
    // fetch refuses a relative URL while the page's own holds a user name and password.
    const response = await fetch(new URL(url, location.origin + location.pathname), { signal });
    const body = await response.json();
    return response.ok ? { answer: body } : { error: body.error, status: response.status };
  } catch {
    return { error: "the worker does not answer", status: 0 };
  }
}

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function inSight() {
  while (document.hidden) {
    await new Promise((resolve) => addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/**
 * The latest `{answer, error, status}` from a URL, or `{}` before the first and for a null URL.
 * The last answer stays through a failure, unless that says there is no such thing.
 * `pause(answer, tookMs)` gives the milliseconds until the next request.
 */
export function usePoll(url, pause, { impatient = false } = {}) {
  const [state, setState] = useState({});
  useEffect(() => {
    const stop = new AbortController();
    async function poll() {
      let answer;
      for (await inSight(); !stop.signal.aborted; await inSight()) {
        const limits = impatient ? [AbortSignal.timeout(PATIENCE_MS)] : [];
        const started = performance.now();
        const result = await get(url, AbortSignal.any([stop.signal, ...limits]));
        if (stop.signal.aborted) return;
        answer = result.status === 404 ? undefined : (result.answer ?? answer);
        setState({ ...result, answer, url });
        await sleep(result.error ? RETRY_MS : pause(answer, performance.now() - started));
      }
    }
    if (url) poll();
    return () => stop.abort();
  }, [url]);
  return state.url === url ? state : {};
}

/** A question about one node, asked less often the longer it takes. */
export function useQuestion(network, question, parameters) {
  const url = parameters.node ? questionUrl(network, question, parameters) : null;
  return usePoll(url, (_, took) => Math.min(Math.max(1000, 50 * took), 10000));
}

/** The network's picture, at the pace that its owner allows. */
export function usePicture(network, shard, parameters) {
  const url = questionUrl(network, "picture", { ...parameters, ...(shard && { shard }) });
  const { answer, error, status } = usePoll(url, (answer) => 1000 * answer.seconds);
  return { picture: answer?.picture, pause: answer?.seconds, failure: status ? error : undefined };
}
