// Prints a namespace's current state, then each change and gap, as JSON lines.
// Usage: NATS_URL=nats://127.0.0.1:4222 node subscriber.js NAMESPACE [CLUSTER]
import { createHash } from "node:crypto";
import { connect } from "@nats-io/transport-node";
import { DeliverPolicy, jetstream } from "@nats-io/jetstream";

const [namespace, cluster = "default"] = process.argv.slice(2);
if (!namespace) throw new Error("usage: node subscriber.js NAMESPACE [CLUSTER]");
const log = `decklog.log.${cluster}`;
const { NATS_URL: servers, NATS_USER: user, NATS_PASSWORD: pass } = process.env;
const connection = await connect({ servers, user, pass, maxReconnectAttempts: -1 });
const stream = await jetstream(connection).streams.get(`DECKLOG_LOG_${cluster}`);

// A manifest that is too large for one message is stored in pieces, before its record.
async function manifestOf(message, reference) {
  if (!reference) return message.json();
  const { id, pieces, sha256 } = Object.fromEntries(reference.split(";").map((pair) => pair.split("=")));
  const parts = [];
  for (let i = 0; i < Number(pieces); i++) {
    const piece = await stream.getMessage({ last_by_subj: `${log}._blob.${namespace}.${id}-${i}` });
    if (piece) parts.push(piece.data);
  }
  const whole = Buffer.concat(parts);
  return createHash("sha256").update(whole).digest("hex") === sha256 ? JSON.parse(whole) : null;
}

// One ordered consumer gives each object's last record and then all that follows, so nothing falls in between.
const stateEnd = (await stream.info()).state.last_seq;
const consumer = await stream.getConsumer({
  filter_subjects: [`${log}.${namespace}.>`, `${log}._gap.>`],
  deliver_policy: DeliverPolicy.LastPerSubject,
});

// If NATS restarts during the state, the rest comes as every record, so an object that was printed may yet be deleted.
const printed = new Set();
for await (const message of await consumer.consume()) {
  const header = (name) => decodeURIComponent(message.headers?.get(`ce-${name}`) ?? "");
  const type = message.headers?.get("ce-type").match(/^io\.decklog\.v1\.(\w+)$/)?.[1];
  const inState = message.seq <= stateEnd;
  if (!type) {
    console.error(`skipped message ${message.seq}, which is not a record of format 1`);
  } else if (message.subject.startsWith(`${log}._gap.`)) {
    // Changes may be missing (gap) or late (delayed). Inferred records follow, and bring each object up to date.
    if (!inState) console.log(JSON.stringify({ type, subject: header("subject"), ...message.json() }));
  } else if (!inState || type !== "deleted" || printed.has(message.subject)) {
    if (inState) printed.add(message.subject);
    // The object is null if its manifest cannot be had. It exists all the same.
    const object = header("omitted") ? null : await manifestOf(message, header("manifestref"));
    console.log(JSON.stringify({ type: inState && type !== "deleted" ? "snapshot" : type, subject: header("subject"), object }));
  }
}
