// What a space has lost, and what would keep it.

import { html } from "./vendor/libraries.js";

/** The messages hold device ids, so they are plain text in which a backtick marks nothing. */
export function Losses({ network: { losses, advice } }) {
  const messages = losses.map(({ message }) => message);
  // The advice repeats those messages, and may add a warning about max_gap.
  const warning = messages.reduce((rest, message) => rest.replace(message, ""), advice ?? "").trim();
  const lines = warning ? [...messages, warning] : messages;
  if (!lines.length) return null;
  return html`
    <section class="banner advice losses">
      <strong>${losses.length ? "Lost pings" : "Check a setting"}</strong>
      <ul>${lines.map((line) => html`<li>${line}</li>`)}</ul>
    </section>
  `;
}
