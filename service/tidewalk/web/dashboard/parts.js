// Small parts that the views share. Preact writes every id and reason as text.

import { html } from "./vendor/libraries.js";

const shown = () => new URLSearchParams(location.hash.slice(1));

/** A link stays with the instant and the shard that are chosen, unless it is given others. */
export function linkTo(
  network,
  node,
  settled = network.kind === "space" && shown().has("settled"),
  shard = shown().get("network") === network.name && shown().get("shard"),
) {
  const given = Object.entries({ network: network.name, node, settled, shard });
  return `#${new URLSearchParams(given.filter(([, value]) => value))}`;
}

export const Badge = ({ state }) =>
  html`<span class="badge ${state}"><span class="dot" />${state}</span>`;

/** The service's messages mark commands with backticks. */
export const Message = ({ text }) =>
  text.split("`").map((part, index) => (index % 2 ? html`<code>${part}</code>` : part));

export const Banner = ({ tone, title, text }) => html`
  <p class="banner ${tone}" role="alert"><strong>${title}</strong> <${Message} text=${text} /></p>
`;

/** `rows` are `[name, value, alarming]`. */
export const Figures = ({ rows }) => html`
  <dl class="figures">
    ${rows.map(
      ([name, value, alarming]) =>
        html`<div><dt>${name}</dt><dd class=${alarming ? "alarming" : ""}>${value}</dd></div>`,
    )}
  </dl>
`;
