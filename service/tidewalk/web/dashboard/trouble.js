// What to say, and what to do, when a network is not running.

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (text.endsWith(".") ? "" : ".");

export const GO_ON = "Running networks go on without Redis, and lose nothing.";

/** `{title, text, samples}` for a network that is not running. */
export function trouble({ name, phase, reason, skippable }) {
  if (phase === "halted") {
    const samples = skippable ? [`tidewalk skip ${name}`] : [];
    return { title: `${name} is halted`, text: sentence(reason), samples };
  }
  if (phase === "recovering") {
    const text = reason
      ? `${sentence(reason)} It tries again every few seconds.`
      : "A worker is loading its checkpoint and replaying its journal. It goes on by itself.";
    return { title: `${name} is recovering`, text };
  }
  if (phase === "waiting") {
    return { title: `${name} is waiting`, text: `${sentence(reason)} It goes on as soon as Kafka does.` };
  }
  if (phase === "unknown") {
    const text = `${sentence(reason)} This worker does not run it, and hears of it only through Redis. ${GO_ON}`;
    return { title: `${name} cannot be seen from here`, text };
  }
  if (phase === "unowned") {
    return { title: `No worker runs ${name} now`, text: sentence(reason ?? "it is moving to another worker") };
  }
}
