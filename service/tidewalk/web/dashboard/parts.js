// Small parts that the views share. Preact writes every id and reason as text.

import { whole } from "./format.js";
import { html, useState } from "./vendor/libraries.js";

const SUGGESTIONS = 12;
const CHIPS = 24;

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

export function Ranking({ network, scores, format }) {
  const share = (value) => `${Math.max((100 * value) / scores[0].value, 0)}%`;
  const row = ({ node, value }) => html`
    <li>
      <a href=${linkTo(network, node)} title=${node}>
        <span class="id">${node}</span>
        <span class="value">${format(value)}</span>
        <span class="bar" style=${{ width: share(value) }} />
      </a>
    </li>
  `;
  return html`<ol class="ranking">${scores.map(row)}</ol>`;
}

export function Chips({ network, title, nodes, total = nodes.length }) {
  const listed = nodes.slice(0, CHIPS);
  return html`
    <div>
      <h3>${title}<span class="note">${whole(total)}</span></h3>
      <div class="chips">
        ${listed.map((node) => html`<a class="id" href=${linkTo(network, node)} title=${node}>${node}</a>`)}
        ${total > listed.length && html`<span class="note">and ${whole(total - listed.length)} more</span>`}
      </div>
    </div>
  `;
}

/** `measures` maps each name in `leaders` to `[label, format, meaning, whenEmpty]`. */
export function Leaders({ network, leaders, measures }) {
  const [measure, setMeasure] = useState(Object.keys(measures)[0]);
  const [, format, meaning, whenEmpty = "Nothing to rank yet."] = measures[measure];
  const scores = leaders?.[measure] ?? [];
  return html`
    <section class="card leaders">
      <div class="heading">
        <h2>Most central</h2>
        <select aria-label="Measure" onChange=${(event) => setMeasure(event.target.value)}>
          ${Object.entries(measures).map(([name, [label]]) => html`<option value=${name}>${label}</option>`)}
        </select>
      </div>
      <p class="note">${scores.length ? meaning : whenEmpty}</p>
      <${Ranking} network=${network} scores=${scores} format=${format} />
    </section>
  `;
}

export const Details = ({ network, node, error, children }) => html`
  <section class="card details">
    <div class="heading">
      <h2 class="subject">${node}</h2>
      <button class="close" aria-label="Close" onClick=${() => (location.hash = linkTo(network))}>×</button>
    </div>
    ${error && html`<p class="note" role="alert">${error}</p>`} ${children}
  </section>
`;

/** Suggests from the nodes in the picture. Any other is found by its whole id. */
export function Search({ network, nodes = [], noun }) {
  const [text, setText] = useState("");
  const sought = text.toLowerCase();
  const matches = text ? nodes.filter((node) => node.toLowerCase().includes(sought)) : [];
  function choose(node) {
    location.hash = linkTo(network, node);
    setText("");
  }
  function onInput({ target: { value }, inputType }) {
    const picked = inputType === undefined || inputType === "insertReplacementText";
    if (picked && value) choose(value);
    else setText(value);
  }
  function onSubmit(event) {
    event.preventDefault();
    choose(text);
  }
  return html`
    <form role="search" onSubmit=${onSubmit}>
      <input type="search" list="suggestions" autocomplete="off" spellcheck=${false} value=${text}
        aria-label="Find ${noun}" placeholder="Find ${noun} by its id" onInput=${onInput} />
      <datalist id="suggestions">
        ${matches.slice(0, SUGGESTIONS).map((node) => html`<option value=${node} />`)}
      </datalist>
    </form>
  `;
}
