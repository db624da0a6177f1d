// The nodes that rank highest by a measure of the viewer's choice.
//
// A measure has a `label`, a `format`, its `meaning`, and perhaps what to say `whenEmpty`. The
// picture has its scores, unless it names the `question` that has.

import { useQuestion } from "./api.js";
import { instant, precise } from "./format.js";
import { MORE, Ranking, Steady } from "./lists.js";
import { Choice } from "./panel.js";
import { html } from "./vendor/libraries.js";

const central = (measure, label, meaning) => [
  measure,
  { label, format: precise, meaning, question: "centrality", parameters: { measure } },
];

export const CENTRALITIES = Object.fromEntries([
  central("betweenness", "Betweenness", "The share of shortest paths that pass through it."),
  central("closeness", "Closeness", "How few steps it is from the others."),
  central("eigenvector", "Eigenvector", "How well linked its neighbours are."),
]);

/** `asked` has the parameters that any question of this view takes. */
export function Leaders({ network, leaders, measures, measure, onMeasure, asked }) {
  const { format, meaning, whenEmpty = "Nothing to rank yet.", question, parameters } = measures[measure];
  const { answer, error } = useQuestion(network, question, question && { ...asked, ...parameters, count: MORE });
  const scores = (question ? answer?.nodes.filter(({ value }) => value > 0) : leaders?.[measure]) ?? [];
  const dated = answer?.time == null ? "" : ` Worked out apart from the picture, for ${instant(answer.time)}.`;
  const waiting = question && !answer && "Working it out…";
  const options = Object.entries(measures).map(([name, { label }]) => [name, label]);
  return html`
    <div class="heading">
      <h2 tabindex="-1">Most central</h2>
      <${Choice} label="Measure" options=${options} chosen=${measure} onChoose=${onMeasure} />
    </div>
    <${Steady} key=${measure} subject=${`${JSON.stringify(asked)} ${!scores.length}`}>
      <p class="note">${error ?? (scores.length ? meaning + dated : waiting || whenEmpty)}</p>
      <${Ranking} network=${network} scores=${scores} format=${format} />
    <//>
  `;
}
