// What is wrong with the service as a whole, which every view shows.

import { counted, duration } from "./format.js";
import { Banner } from "./parts.js";
import { GO_ON, sentence } from "./trouble.js";
import { html } from "./vendor/libraries.js";

const LOST_NEWS_SECONDS = 600; // after that, only the table of workers tells of it

export function ServiceBanners({ overview: { redis_trouble, workers, time } }) {
  const { kafka_trouble } = workers.find((each) => each.kafka_trouble) ?? {};
  const lost = workers.filter((each) => each.state === "lost" && each.reported_at > time - LOST_NEWS_SECONDS);
  const banners = [];
  if (kafka_trouble) {
    const text = "Networks that need it wait, and go on by themselves when it is back.";
    banners.push(["kafka", sentence(kafka_trouble), text]);
  }
  if (redis_trouble) {
    const text = `${GO_ON} Meanwhile they save no checkpoints, and this page shows only those that this worker runs.`;
    banners.push(["redis", sentence(redis_trouble), text]);
  }
  if (lost.length) {
    const [{ name, reported_at }, ...earlier] = lost;
    const others = earlier.length ? ` So did ${counted(earlier.length, "other")} before it.` : "";
    const text =
      `It stopped reporting ${duration(Math.round(time - reported_at))} ago, without a clean shutdown.` +
      `${others} Other workers take over a lost one's networks.`;
    banners.push(["worker", `The worker ${name} is lost.`, text]);
  }
  return banners.map(
    ([subject, title, text]) => html`<${Banner} key=${subject} tone="advice ${subject}" title=${title} text=${text} />`,
  );
}
