// Finding a node by its id, or by a part of it in any case.

import { get, questionUrl } from "./api.js";
import { byName } from "./format.js";
import { linkTo } from "./parts.js";
import { html, useState } from "./vendor/libraries.js";

const SUGGESTIONS = 50;

/** Those with the whole text come first, and then those that begin with it. */
function matching(nodes, text) {
  const sought = text.trim().toLowerCase();
  const rank = (node) => (node.toLowerCase() === sought ? 0 : node.toLowerCase().startsWith(sought) ? 1 : 2);
  return nodes
    .filter((node) => sought && node.toLowerCase().includes(sought))
    .map((node) => [rank(node), node])
    .sort(([one, a], [other, b]) => one - other || byName(a, b))
    .map(([, node]) => node);
}

/** Suggests from the nodes in the picture. Any other is found by its whole id, through `question`. */
export function Search({ network, nodes = [], noun, question }) {
  const [text, setText] = useState("");
  const matches = matching(nodes, text).slice(0, SUGGESTIONS);
  function choose(node) {
    location.hash = linkTo(network, node);
    setText("");
  }
  function onInput({ target: { value }, inputType }) {
    const picked = inputType === undefined || inputType === "insertReplacementText";
    if (picked && nodes.includes(value)) choose(value);
    else setText(value);
  }
  async function onSubmit(event) {
    event.preventDefault();
    const typed = event.target.querySelector("input").value;
    const [best] = matching(nodes, typed);
    if (!typed) return;
    if (!best || nodes.includes(typed)) return choose(typed);
    // A node with just this id wins, even if it is not in the picture.
    const { answer } = await get(questionUrl(network, question, { node: typed }));
    choose(answer ? typed : best);
  }
  return html`
    <form role="search" onSubmit=${onSubmit}>
      <input type="search" list="suggestions" autocomplete="off" autocapitalize="off" spellcheck=${false}
        value=${text} aria-label="Find ${noun}" placeholder="Find ${noun} by its id" onInput=${onInput} />
      <datalist id="suggestions">${matches.map((node) => html`<option key=${node} value=${node} />`)}</datalist>
    </form>
  `;
}
