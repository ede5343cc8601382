package tracker_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/decklog/decklog/collector/internal/tracker"
	"github.com/decklog/decklog/record"
)

// run plays a script, undoes its faults, and checks the log against the truth. testdata/README.md has the commands.
func (s *simulation) run(script string) (tally, error) {
	for i, line := range strings.Split(script, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) == 0 {
			continue
		}
		s.tracef("> %s", line)
		if err := s.command(words[0], append(words[1:], "")); err != nil {
			return tally{}, fmt.Errorf("line %d: %w", i+1, err)
		}
		s.noteOutage(!slices.Contains(harmless, words[0]))
		s.wakeAll()
		s.wait(time.Microsecond)
	}
	return s.settleAndCheck()
}

// harmless has the commands that are no fault.
var harmless = []string{"seed", "wait", "expect", "ask", "opt-in", "opt-out", "put", "delete", "other-writes", "compact", "compact-after"}

func (s *simulation) collector(name string) *collector {
	i := slices.IndexFunc(s.collectors, func(c *collector) bool { return c.name == name })
	if i < 0 {
		i, s.collectors = len(s.collectors), append(s.collectors, &collector{simulation: s, name: name})
	}
	return s.collectors[i]
}

func (s *simulation) reconnectAll() {
	for _, c := range s.collectors {
		if c.sessions != nil {
			c.connect()
		}
	}
}

// objectNamed reads "shop/web", which is a ConfigMap, "events:shop/web", or "shop", which is a Namespace.
func objectNamed(text string) change {
	kind, path, named := strings.Cut(text, ":")
	if !named {
		kind, path = configmaps, text
	}
	namespace, name, namespaced := strings.Cut(path, "/")
	if !namespaced {
		return change{kind: namespaces, name: namespace}
	}
	return change{kind: kind, namespace: namespace, name: name}
}

func (s *simulation) command(name string, args []string) error {
	arg, count := args[0], number(args[0])
	length, _ := time.ParseDuration(arg)
	switch cluster, stream := s.cluster, s.stream; name {
	case "seed":
		s.rng = rand.New(rand.NewPCG(uint64(count), 1))
	case "wait":
		s.wait(length)
	case "ask":
		s.ask(length)
	case "small-steps":
		s.smallSteps = true
	case "no-healing":
		s.noHealing = true
	case "expect":
		if got, want := s.story(arg), strings.TrimSpace(strings.Join(args[1:], " ")); got != want {
			return fmt.Errorf("%s: got %q, want %q", arg, got, want)
		}

	case "opt-in", "opt-out":
		cluster.write(s.now, change{kind: namespaces, name: arg, wanted: name == "opt-in"}, false)
	case "put", "delete":
		s.edit(objectNamed(arg), name == "delete")
	case "other-writes":
		cluster.revision += count

	case "start":
		c := s.collector(arg)
		c.paused, c.stopping = false, false
		c.connect()
	case "stop":
		c := s.collector(arg)
		c.stopping = true
		for _, session := range c.running() {
			session.inbox = append(session.inbox, tracker.Stop{})
		}
	case "kill":
		s.collector(arg).sessions = nil
	case "pause", "resume":
		c := s.collector(arg)
		if c.paused && name == "resume" {
			c.resumedAt = s.now
		}
		c.paused = name == "pause"

	case "api-down":
		cluster.down = true
		cluster.generation++
	case "api-up":
		cluster.down = false
	case "restart-api":
		cluster.restart()
	case "cut-watches":
		cluster.generation++
	case "compact":
		cluster.compacted = cluster.revision
	case "compact-after":
		cluster.compactsIn = count
	case "stale-version":
		cluster.stale[arg] = true
	case "backup":
		// So many writes follow that the cluster never gets back to them, which lets collectors notice the restore.
		cluster.backup = cluster.revision
		cluster.revision += 100_000
	case "restore":
		if cluster.backup > 0 {
			cluster.restore()
		}
	case "stale-bookmarks":
		cluster.staleBookmarks = true
	case "no-bookmarks":
		cluster.noBookmarks = true
	case "forbid":
		cluster.forbidden[arg] = true
		cluster.generation++
	case "hang":
		cluster.hung[arg] = true
	case "lag":
		cluster.lagsFrom[arg] = cmp.Or(cluster.lagsFrom[arg], cluster.revision)
	case "mend":
		delete(cluster.forbidden, arg)
		delete(cluster.hung, arg)
		delete(cluster.lagsFrom, arg)

	case "nats-down", "nats-up":
		stream.down = name == "nats-down"
		s.reconnectAll()
	case "nats-full", "nats-room":
		stream.full = name == "nats-full"
	case "slow-writes":
		s.writeDelay = length
	case "slow-notes":
		s.noteDelay = length
	case "lose-acks":
		stream.lostAcks = count
	case "power-cut":
		stream.loseTail(count, func(entry) bool { return false })
		if s.without != theForgetting {
			s.reconnectAll()
		}
	case "lose-tail":
		// The collectors are not disconnected. One that follows the notes would notice the loss of one at once.
		// Deletes stay too, because nothing guards the next write to a name against losing one.
		stream.loseTail(count, func(e entry) bool {
			return e.note != nil || e.Address.Object.Kind.Resource == namespaces || e.Type == record.Deleted
		})
	default:
		return fmt.Errorf("there is no command %q", name)
	}
	return nil
}

// edit does nothing in a namespace that does not exist. Deleting a namespace deletes its objects first.
func (s *simulation) edit(object change, remove bool) {
	if object.kind != namespaces && s.cluster.get(namespaces, "", object.namespace) == nil {
		return
	}
	if object.kind == namespaces {
		for _, kind := range []string{configmaps, events} {
			for _, inside := range s.cluster.stateAt(kind, s.cluster.revision) {
				if inside.namespace == object.name {
					s.cluster.write(s.now, *inside, true)
				}
			}
		}
	}
	s.cluster.write(s.now, object, remove)
}

// story tells an object's records, or the gaps of the kind in "gaps:KIND". An inferred record has a question mark.
func (s *simulation) story(about string) string {
	subject := subjectOf(new(objectNamed(about)))
	if kind, ok := strings.CutPrefix(about, "gaps:"); ok {
		subject = log.Gap(kindNamed(kind))
	}
	var parts []string
	for _, e := range s.stream.entries {
		if e.Subject == subject && e.Inferred {
			parts = append(parts, string(e.Type)+"?")
		} else if e.Subject == subject {
			parts = append(parts, string(e.Type))
		}
	}
	return cmp.Or(strings.Join(parts, " "), "nothing")
}

// randomScript returns a script with a number of faults, among writes and opt-ins.
func randomScript(seed, faults int) string {
	rng := rand.New(rand.NewPCG(uint64(seed), 2))
	pick := func(choices ...string) string { return choices[rng.IntN(len(choices))] }
	lines := []string{"seed " + strconv.Itoa(seed), "opt-in shop", "opt-out lab", "put shop/a", "start a", "wait 10s"}
	// Where there are no current bookmarks, silence has to be trusted. The scripts in testdata show the limits of that.
	stall := []string{"hang", "lag"}
	if rng.IntN(5) == 0 {
		lines, stall = slices.Insert(lines, 1, "stale-bookmarks"), []string{"hang"}
	}
	if seed%3 == 0 {
		lines = slices.Insert(lines, 1, "small-steps")
	}
	var undo []string
	backups := 0
	for faults > 0 {
		namespace, who, kind := pick("shop", "shop", "lab", "new"), pick("a", "a", "b", "c"), pick(configmaps, configmaps, events, namespaces)
		object := pick("", "", "events:") + namespace + "/" + pick("a", "b", "c")
		cached := pick(configmaps, configmaps, namespaces)
		switch roll := rng.IntN(100); {
		case roll < 35:
			lines = append(lines, pick("put ", "put ", "put ", "delete ")+object)
		case roll < 41:
			lines = append(lines, pick("opt-in ", "opt-in ", "opt-in ", "opt-out ", "opt-out ", "delete ")+namespace)
		case roll < 44:
			lines = append(lines, pick("other-writes 1", "other-writes 5", "start "+who))
		case roll < 47:
			lines = append(lines, "ask "+pick("1s", "20s", "90s"))
		case roll < 68:
			lines = append(lines, "wait "+pick("1ms", "10ms", "30ms", "300ms", "1s", "3s", "3s", "10s", "40s", "70s"))
		case roll < 86 && len(undo) > 0:
			i := rng.IntN(len(undo))
			lines, undo = append(lines, undo[i]), slices.Delete(undo, i, i+1)
		case roll >= 86:
			amount := strconv.Itoa(1 + rng.IntN(6))
			fault := pick(
				"kill "+who+",start "+who, "kill "+who+",start "+who, "stop "+who+",start "+who, "pause "+who+",resume "+who,
				"api-down,api-up", "restart-api", "restart-api", "restart-api", "cut-watches", "compact", "compact-after "+amount,
				"stale-version "+kind, "other-writes 2000", "backup,restore",
				"forbid "+kind+",mend "+kind, pick(stall...)+" "+cached+",mend "+cached, "hang "+cached+",mend "+cached,
				"nats-down,nats-up", "nats-full,nats-room", "slow-writes 2s,slow-writes 0s", "slow-notes 2s,slow-notes 0s",
				"lose-acks "+amount, "power-cut "+amount, "lose-tail "+amount,
			)
			begin, end, lasts := strings.Cut(fault, ",")
			if begin == "backup" {
				if backups++; backups > 1 {
					continue
				}
			}
			if lines, faults = append(lines, begin), faults-1; lasts {
				undo = append(undo, end)
			}
		}
	}
	return strings.Join(append(lines, undo...), "\n")
}
