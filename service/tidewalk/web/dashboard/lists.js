// Lists of nodes, which hold still while someone is about to choose from them.

import { whole } from "./format.js";
import { linkTo } from "./parts.js";
import { html, useEffect, useRef, useState } from "./vendor/libraries.js";

const FIRST_ROWS = 10;
export const FIRST_CHIPS = 24;
export const MORE = 100;

const inList = (element) => Boolean(element.closest(".ranking, .chips, .rows"));

/**
 * Keeps its content as it is while the pointer or the keyboard's focus is in one of its lists.
 * All of it, since a list would also move if one above it grew. A new `subject` shows at once.
 */
export function Steady({ subject, children }) {
  const [pointed, setPointed] = useState(null);
  const [focused, setFocused] = useState(null);
  const shown = useRef({});
  const held = shown.current.subject === subject && [pointed, focused].includes(subject);
  if (!held) shown.current = { subject, children };
  const point = ({ target }) => setPointed(inList(target) ? subject : null);
  const focus = ({ target }) => setFocused(inList(target) && target.matches(":focus-visible") ? subject : null);
  const blur = ({ relatedTarget }) => (relatedTarget && inList(relatedTarget)) || setFocused(null);
  return html`
    <div class="steady" onPointerMove=${point} onPointerDown=${point} onPointerLeave=${() => setPointed(null)}
      onFocusIn=${focus} onFocusOut=${blur}>
      ${shown.current.children}
      ${held && html`<p class="held note">Held still while you choose</p>`}
    </div>
  `;
}

/** The `first` items, and more on request. `onMore(count)` is told how many to have ready next. */
export function List({ kind, items, row, first = FIRST_ROWS, total, onMore }) {
  const [limit, setLimit] = useState(first);
  const list = useRef();
  // The button may go, so the focus moves to the first item that it has brought.
  useEffect(() => list.current.children[limit - MORE]?.querySelector("a").focus(), [limit]);
  function more() {
    onMore?.(limit + 2 * MORE);
    setLimit(limit + MORE);
  }
  const left = (total ?? items.length) - Math.min(limit, items.length);
  const remainder = total && html`<span class="note">${whole(left)} left</span>`;
  const canShow = items.length > limit || onMore;
  return html`
    <ol class=${kind} ref=${list}>${items.slice(0, limit).map(row)}</ol>
    ${left > 0 && canShow && html`<button class="more" onClick=${more}>Show more${remainder}</button>`}
    ${left > 0 && !canShow && html`<p class="note">and ${whole(left)} more</p>`}
  `;
}

export const NodeLink = ({ network, node }) =>
  html`<a class="id" href=${linkTo(network, node)} title=${node}>${node}</a>`;

/** A score has a `node` and a `value`, and may have a `label` and a `colour`. */
export function Ranking({ network, scores, format, first }) {
  // Scores may be negative, and then only their differences mean anything.
  const least = Math.min(scores.at(-1)?.value, 0);
  const share = (value) => `${(100 * (value - least)) / (scores[0].value - least || 1)}%`;
  const row = ({ node, value, label = node, colour }) => html`
    <li key=${node}>
      <a href=${linkTo(network, node)} title=${label}>
        <span class="id">${label}</span>
        <span class="value">${format(value)}</span>
        <span class="bar" style=${{ width: share(value), background: colour }} />
      </a>
    </li>
  `;
  return html`<${List} kind="ranking" items=${scores} row=${row} first=${first} />`;
}

export function Chips({ network, title, nodes, total = nodes.length, onMore }) {
  const row = (node) => html`<li key=${node}><${NodeLink} network=${network} node=${node} /></li>`;
  return html`
    <div>
      <h3>${title}<span class="note">${whole(total)}</span></h3>
      <${List} kind="chips" items=${nodes} row=${row} first=${FIRST_CHIPS} total=${total} onMore=${onMore} />
    </div>
  `;
}

export const names = (scores) => scores?.map(({ node }) => node) ?? [];
