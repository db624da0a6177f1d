// The panel beside the picture, which shows an overview or the details of the chosen node.

import { linkTo } from "./parts.js";
import { html, useEffect, useMemo, useRef } from "./vendor/libraries.js";

const close = (network) => (location.hash = linkTo(network));

/** The focus goes to details that open, and when they close, back to where it came from. */
export function Panel({ network, node, children }) {
  const panel = useRef();
  const opener = useRef(null);
  // By the time of an effect, a link that was followed has gone from the page.
  useMemo(() => node && (opener.current ??= document.activeElement), [node]);
  useEffect(() => {
    const [heading, from] = [panel.current.querySelector(".card h2"), opener.current];
    if (node) {
      heading.focus({ preventScroll: true });
      heading.scrollIntoView({ block: "nearest" });
    } else if (from) {
      const again = [...panel.current.querySelectorAll(".card a")].find((link) => link.href === from.href);
      const stayed = from.isConnected && from !== document.body;
      (stayed ? from : (again ?? heading)).focus();
      opener.current = null;
    }
    // In a search that has text, Escape clears that first.
    const onKey = ({ key, target }) =>
      key === "Escape" && node && !(target.type === "search" && target.value) && close(network);
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, [node]);
  return html`<aside class="panel" ref=${panel}>${children}</aside>`;
}

export const Details = ({ network, node, error, children }) => html`
  <section class="card details">
    <div class="heading">
      <h2 class="subject" tabindex="-1">${node}</h2>
      <button class="close" aria-label="Close" title="Close (Escape)" onClick=${() => close(network)}>×</button>
    </div>
    ${error && html`<p class="note" role="alert">${error}</p>`} ${children}
  </section>
`;

/** `tabs` maps each tab's name to its label. */
export const Tabs = ({ tabs, chosen, onChoose }) => html`
  <div class="tabs">
    ${Object.entries(tabs).map(
      ([name, label]) =>
        html`<button aria-pressed=${String(name === chosen)} onClick=${() => onChoose(name)}>${label}</button>`,
    )}
  </div>
`;

/** `options` are `[value, label]`. */
export const Choice = ({ label, options, chosen, onChoose }) => html`
  <select aria-label=${label} value=${chosen} onChange=${({ target }) => onChoose(target.value)}>
    ${options.map(([value, text]) => html`<option value=${value}>${text}</option>`)}
  </select>
`;
