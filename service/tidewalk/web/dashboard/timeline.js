// Pausing a picture, and going back over the recent past.

import { clock, day, instant } from "./format.js";
import { html, useEffect, useRef, useState } from "./vendor/libraries.js";

const TICK_MS = 250;
const PLAY_SECONDS = 60; // that the whole past takes to play
const LEAST_SPEED = 3;
const STEPS = 200;

/**
 * Where the viewer is between `since` and the `latest` picture. `stop` is null while the page
 * follows the stream, and otherwise `{time, playing}`, with the `picture` that it was paused at.
 */
export function usePlayback(latest, since) {
  const [stop, setStop] = useState(null);
  const until = latest?.time;
  const span = useRef();
  span.current = { since: Math.min(since ?? until, until), until };
  function tick() {
    const { since, until } = span.current;
    const seconds = (Math.max((until - since) / PLAY_SECONDS, LEAST_SPEED) * TICK_MS) / 1000;
    if (document.hidden) return;
    setStop((at) => (at?.time + seconds < until ? { time: at.time + seconds, playing: true } : null));
  }
  useEffect(() => {
    const timer = stop?.playing && setInterval(tick, TICK_MS);
    return () => clearInterval(timer);
  }, [stop?.playing]);
  return { ...span.current, latest, stop, setStop };
}

export function Timeline({ playback: { since, until, latest, stop, setStop } }) {
  if (until == null) return null;
  const time = stop?.time ?? until;
  // A recording that has ended has nothing to pause, and plays from its start.
  const ended = !stop && latest.moment === "last";
  const moving = stop ? stop.playing : !ended;
  function toggle() {
    if (stop) setStop({ time, playing: !moving });
    else setStop(ended ? { time: since, playing: true } : { time, picture: latest });
  }
  function seek({ target: { valueAsNumber: step } }) {
    setStop(step < STEPS ? { time: since + ((until - since) * step) / STEPS } : null);
  }
  const step = time < until ? Math.min(Math.round((STEPS * (time - since)) / (until - since)), STEPS - 1) : STEPS;
  const oneDay = day(since) === day(until);
  const end = (seconds) => (oneDay ? clock(seconds) : day(seconds));
  const name = moving ? "Pause" : "Play";
  return html`
    <div class="timeline note">
      <button class="toggle ${moving ? "pause" : "play"}" aria-label=${name} title=${name} onClick=${toggle} />
      <span title=${instant(since)}>${end(since)}</span>
      <input type="range" min="0" max=${STEPS} value=${Math.max(step, 0)} disabled=${since >= until}
        aria-label="Time" aria-valuetext=${instant(time)} onInput=${seek} />
      <span title=${instant(until)}>${end(until)}</span>
      <button class="latest" aria-pressed=${String(!stop)} onClick=${() => setStop(null)}>Latest</button>
    </div>
  `;
}
