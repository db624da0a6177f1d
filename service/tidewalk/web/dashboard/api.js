// Asking the worker again and again, for as long as the page is in sight.

import { useEffect, useRef, useState } from "./vendor/libraries.js";

const PATIENCE_MS = 8000;
const RETRY_MS = 1500;

export function questionUrl(network, question, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  return `api/${network.kind}s/${network.name}/${question}?${new URLSearchParams(given)}`;
}

/** Resolves to `{answer}` or `{error, status}`. The status is 0 if the worker did not answer. */
export async function get(url, signal) {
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
 * `pause(answer, tookMs)` gives the milliseconds until the next request, or Infinity for none.
 * An answer also stays while the next is awaited from another URL with the same `topic`.
 */
export function usePoll(url, pause, { impatient = false, topic = url } = {}) {
  const [state, setState] = useState({});
  useEffect(() => {
    const stop = new AbortController();
    async function poll() {
      let answer = state.topic === topic ? state.answer : undefined;
      for (await inSight(); !stop.signal.aborted; await inSight()) {
        const limits = impatient ? [AbortSignal.timeout(PATIENCE_MS)] : [];
        const started = performance.now();
        const result = await get(url, AbortSignal.any([stop.signal, ...limits]));
        if (stop.signal.aborted) return;
        answer = result.status === 404 ? undefined : (result.answer ?? answer);
        setState({ ...result, answer, topic });
        const wait = result.error ? RETRY_MS : pause(answer, performance.now() - started);
        if (wait === Infinity) return;
        await sleep(wait);
      }
    }
    if (url) poll();
    return () => stop.abort();
  }, [url]);
  return url && state.topic === topic ? state : {};
}

export const useOnce = (url) => usePoll(url, () => Infinity).answer;

/** A question that is asked less often the longer it takes, and not at all without `parameters`. */
export function useQuestion(network, question, parameters) {
  const url = parameters ? questionUrl(network, question, parameters) : null;
  const topic = questionUrl(network, question, { ...parameters, count: null });
  return usePoll(url, (_, took) => Math.max(1000, Math.min(50 * took, 10000), 10 * took), { topic });
}

const asPicture = ({ answer, error, status }) => ({
  picture: answer?.picture,
  failure: status ? error : undefined,
});

/** A picture, or the like, at the pace that the network's owner allows. */
export function usePicture(network, question, parameters) {
  const url = parameters ? questionUrl(network, question, parameters) : null;
  return asPicture(usePoll(url, (answer) => 1000 * answer.seconds));
}

/** The picture of an earlier instant. Of the times that come during one request, the last is next. */
export function useEarlierPicture(network, parameters) {
  const [state, setState] = useState({});
  const asking = useRef({}).current;
  asking.wanted = parameters ? questionUrl(network, "picture", parameters) : null;
  async function follow() {
    asking.busy = true;
    for (let url; asking.wanted && asking.wanted !== url; ) {
      const result = await get((url = asking.wanted));
      if (asking.wanted) setState(result);
      await sleep(result.error ? RETRY_MS : 1000 * result.answer.seconds);
      if (result.error && result.status !== 422) url = null;
    }
    asking.busy = false;
  }
  useEffect(() => {
    if (!asking.wanted) setState({});
    else if (!asking.busy) follow();
  }, [asking.wanted]);
  useEffect(() => () => (asking.wanted = null), []);
  return asPicture(asking.wanted ? state : {});
}
