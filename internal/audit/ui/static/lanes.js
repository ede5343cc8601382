// What the timeline knows of a namespace, and which rows a filter leaves. Nothing here touches the page.
import { kindNames, matcher } from "./controls.js";

// A batch gives each change as this many numbers; see batch.go.
const changeWidth = 6;
const types = ["snapshot", "created", "updated", "deleted", "started", "stopped"];
const keyOf = ({ group, kind, name }) => `${group}/${kind}/${name}`;
const collator = new Intl.Collator("en", { numeric: true });

export class Lanes {
  byKey = new Map();
  /** changes maps a sequence to {sequence, time, type, author, inferred, lane, previous}, and later its digest and trouble. */
  changes = new Map();
  gaps = new Map();
  users = new Set();
  first = Infinity;
  last = -Infinity;
  /** recredits counts the times that stored changes were given their authors again. */
  recredits = 0;
  #kinds = new Set();
  #troubles = [];
  #switches = new Map();
  #objects = [];
  #authors = [];
  #roots = null;

  /** reconnect forgets the numbers by which the last connection named objects, authors and troubles. */
  reconnect() {
    this.#objects = [];
    this.#authors = [];
    this.#troubles = [];
  }

  #reset() {
    for (const known of [this.byKey, this.changes, this.gaps, this.users, this.#switches]) known.clear();
    [this.first, this.last, this.#roots] = [Infinity, -Infinity, null];
  }

  /** add takes in a batch. After a lost connection it may repeat changes. */
  add(batch) {
    const {
      objects = [],
      authors = [],
      owners = [],
      changes = [],
      credits = [],
      traits = [],
      troubles = [],
      gaps = [],
      switches = [],
    } = batch;
    if (batch.reset) this.#reset();
    if (batch.recredited) this.recredits++;
    for (const trouble of troubles) this.#troubles.push(trouble);
    for (const object of objects) this.#objects.push(this.#lane(object));
    for (const author of authors) {
      this.#authors.push(author);
      for (const user of [author.user, author.impersonator]) if (user) this.users.add(user);
    }
    for (const { object, owner } of owners) {
      this.#objects[object].ownerKey = owner && keyOf(owner);
      this.#roots = null;
    }
    for (const gap of gaps) this.gaps.set(gap.sequence, gap);
    for (const each of switches) this.#switches.set(each.sequence, each);
    for (let i = 0; i < changes.length; i += changeWidth) {
      const [sequence, time, lane, author] = [changes[i], changes[i + 1], this.#objects[changes[i + 2]], this.#authors[changes[i + 4]]];
      const known = this.changes.get(sequence);
      if (known) {
        if (author.user) known.author = author;
        continue;
      }
      const [type, inferred, previous] = [types[changes[i + 3]], changes[i + 5] === 1, lane.changes.at(-1)];
      const change = { sequence, time, lane, author, type, inferred, previous, digest: undefined, trouble: undefined };
      this.changes.set(sequence, change);
      lane.changes.push(change);
      this.first = Math.min(this.first, time);
      this.last = Math.max(this.last, time);
    }
    for (let i = 0; i < credits.length; i += 2) {
      const change = this.changes.get(credits[i]);
      if (change) change.author = this.#authors[credits[i + 1]];
    }
    for (let i = 0; i < traits.length; i += 3) {
      const change = this.changes.get(traits[i]);
      if (change) [change.digest, change.trouble] = [traits[i + 1], this.#troubles[traits[i + 2]]];
    }
  }

  /** kinds returns each lane's kindName, once. */
  kinds() {
    this.#tree();
    return this.#kinds;
  }

  #lane(object) {
    const key = keyOf(object);
    if (!this.byKey.has(key)) {
      const lane = { ...object, key, changes: [], children: [] };
      this.byKey.set(key, lane);
      this.#roots = null;
    }
    return this.byKey.get(key);
  }

  #tree() {
    if (this.#roots) return this.#roots;
    const lanes = [...this.byKey.values()],
      nameOf = kindNames(lanes);
    for (const lane of lanes) Object.assign(lane, { parent: null, children: [], kindName: nameOf(lane) });
    lanes.sort((a, b) => collator.compare(a.kindName, b.kindName) || collator.compare(a.name, b.name));
    this.#kinds = new Set(lanes.map((lane) => lane.kindName));
    for (const lane of lanes) {
      const owner = this.byKey.get(lane.ownerKey);
      let ancestor = owner;
      while (ancestor && ancestor !== lane) ancestor = ancestor.parent;
      // Objects can own each other. The link that would close the ring is left out.
      if (!owner || ancestor) continue;
      lane.parent = owner;
      owner.children.push(lane);
    }
    // In order of birth, a rollout reads as a staircase.
    for (const lane of lanes) lane.children.sort((a, b) => a.changes[0]?.time - b.changes[0]?.time);
    const rank = (lane) => (lane.resource === "namespaces" ? 0 : lane.children.length ? 1 : 2);
    this.#roots = lanes.filter((lane) => !lane.parent).sort((a, b) => rank(a) - rank(b));
    return this.#roots;
  }

  /** rows returns the lanes that pass a route's filters, under their owners, as {lane, depth, changes, context, foldable, folded}. */
  rows(route, { from, to }, folded) {
    const matches = matcher(route);
    const inWindow = (change) => change.time >= from && change.time <= to;
    const rows = [],
      matching = [];
    const visit = (lane, depth) => {
      const changes = route.user
        ? lane.changes.filter(({ author }) => author.user === route.user || author.impersonator === route.user)
        : lane.changes;
      const wanted = matches(lane) && (changes.some(inWindow) || (!route.user && aliveAt(lane, from)));
      const row = { lane, depth, changes: wanted ? changes : [], context: !wanted, folded: folded.has(lane.key) };
      const at = rows.push(row);
      if (wanted) matching.push(row);
      for (const child of lane.children) visit(child, depth + 1);
      row.foldable = rows.length > at;
      if (!wanted && !row.foldable) rows.pop();
      else if (row.folded) rows.length = at;
    };
    for (const root of this.#tree()) visit(root, 0);
    return { rows, matching };
  }

  /** unrecorded returns the intervals in which the namespace was opted out. */
  unrecorded() {
    const intervals = [];
    for (const { on, time } of this.#switches.values()) {
      if (!on) intervals.push({ from: time, to: Infinity });
      else if (intervals.at(-1)?.to === Infinity) intervals.at(-1).to = time;
    }
    return intervals;
  }
}

export const ends = (change) => change.type === "deleted" || change.type === "stopped";

function aliveAt(lane, time) {
  const last = lane.changes.findLast((change) => change.time <= time);
  return last !== undefined && !ends(last);
}
