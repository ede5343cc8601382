package blame_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/blame"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/internal/test/testlog"
	"github.com/decklog/decklog/record"
)

// setting is what the model knows of one field. It learns that from the edit itself, never by comparing manifests.
type setting struct {
	value, before, user string
	sequence            uint64
}

// widget has plain fields, a list of named items, and a list whose items have no name.
type widget struct {
	data        map[string]*setting
	named       []item
	unnamed     []item
	openedMatch *span
}

type item struct {
	key        string
	id, weight *setting
}

// span is an interval in which data.a was "0". Its to is 0 while it lasts.
type span struct {
	name, beganBy, endedBy string
	from, to               uint64
}

type model struct {
	*testlog.Writer
	random  *rand.Rand
	widgets map[string]*widget
	spans   []*span
	// touched has the settings of the edit that is being made.
	touched []*setting
	items   int
}

func (m *model) set(old *setting, value string) *setting {
	if old != nil && old.value == value {
		return old
	}
	s := &setting{value: value}
	if old != nil {
		s.before = old.value
	}
	m.touched = append(m.touched, s)
	return s
}

func (m *model) value() string { return fmt.Sprint(m.random.IntN(3)) }

// editList inserts, changes, removes or moves one item.
func (m *model) editList(list []item) []item {
	if len(list) == 0 || m.random.IntN(3) == 0 {
		m.items++
		key := fmt.Sprint("i", m.items)
		return slices.Insert(list, m.random.IntN(len(list)+1), item{key, m.set(nil, key), m.set(nil, m.value())})
	}
	switch i := m.random.IntN(len(list)); m.random.IntN(3) {
	case 0:
		list[i].weight = m.set(list[i].weight, m.value())
	case 1:
		return slices.Delete(list, i, i+1)
	default:
		list[0], list[i] = list[i], list[0]
	}
	return list
}

// step makes one random change, and returns its record.
func (m *model) step() record.Record {
	name, user := fmt.Sprint("w", m.random.IntN(3)), []string{"alice", "bob"}[m.random.IntN(2)]
	w, change := m.widgets[name], record.Updated
	m.touched = nil
	switch key, choice := string(rune('a'+m.random.IntN(2))), m.random.IntN(20); {
	case w == nil:
		w, change = &widget{data: map[string]*setting{"a": m.set(nil, m.value())}}, record.Created
		m.widgets[name] = w
	case choice == 0:
		change = record.Deleted
		delete(m.widgets, name)
	case choice < 3:
		delete(w.data, key)
	case choice < 10:
		w.data[key] = m.set(w.data[key], m.value())
	case choice < 15:
		w.named = m.editList(w.named)
	default:
		w.unnamed = m.editList(w.unnamed)
	}
	r := m.By(user, m.Put(change, "shop/widgets/"+name, w.members()))
	for _, s := range m.touched {
		s.user, s.sequence = user, r.Sequence
	}
	switch matches := change != record.Deleted && w.data["a"] != nil && w.data["a"].value == "0"; {
	case matches && w.openedMatch == nil:
		w.openedMatch = &span{name: name, beganBy: user, from: r.Sequence}
		m.spans = append(m.spans, w.openedMatch)
	case !matches && w.openedMatch != nil:
		w.openedMatch.endedBy, w.openedMatch.to = user, r.Sequence
		w.openedMatch = nil
	}
	return r
}

func (w *widget) members() string {
	spec := map[string]any{"always": true}
	for key, s := range w.data {
		spec[key] = s.value
	}
	for key, list := range map[string][]item{"name": w.named, "host": w.unnamed} {
		var items []map[string]string
		for _, i := range list {
			items = append(items, map[string]string{key: i.key, "weight": i.weight.value})
		}
		if items != nil {
			spec[key+"s"] = items
		}
	}
	text, _ := json.Marshal(spec) // Strings always encode.
	return `"spec":` + string(text)
}

func (w *widget) settings() map[string]setting {
	all := map[string]setting{}
	for key, s := range w.data {
		all["spec."+key] = *s
	}
	for _, i := range w.named {
		all["spec.names["+i.key+"].name"], all["spec.names["+i.key+"].weight"] = *i.id, *i.weight
	}
	for n, i := range w.unnamed {
		all[fmt.Sprintf("spec.hosts[%d].host", n)], all[fmt.Sprintf("spec.hosts[%d].weight", n)] = *i.id, *i.weight
	}
	return all
}

func TestBlameAndFindAgreeWithAModel(t *testing.T) {
	js := testenv.NewNATS(t).Connect(t)
	for seed := range uint64(3) {
		cluster := fmt.Sprint("seed", seed)
		t.Run(cluster, func(t *testing.T) {
			t.Parallel()
			m := &model{Writer: testlog.New(t, js, cluster), random: rand.New(rand.NewPCG(seed, 0)), widgets: map[string]*widget{}}
			m.Namespace(record.Started, "shop")
			var records []record.Record
			var states []map[string]setting
			for range 200 {
				r := m.step()
				var state map[string]setting
				if w := m.widgets[r.Address.Object.Name]; w != nil {
					state = w.settings()
				}
				records, states = append(records, r), append(states, state)
			}
			m.Alive("one")
			log := &history.Log{Source: history.Stream{JetStream: js, Cluster: cluster}, Warn: func(w history.Warning) { t.Error(w.Text) }}
			checkFind(t, log, m.spans, record.Record{}, record.Record{}, false)
			for i := range 12 {
				from := m.random.IntN(len(records))
				checkBlame(t, log, records[from], states[from])
				checkFind(t, log, m.spans, records[from], records[from+m.random.IntN(min(30, len(records)-from))], i%2 == 0)
			}
		})
	}
}

func checkBlame(t *testing.T, log *history.Log, at record.Record, want map[string]setting) {
	t.Helper()
	q := history.Query{Namespace: "shop", Name: at.Address.Object.Name}
	report, err := blame.Object(t.Context(), log, q, history.Moment{Sequence: at.Sequence})
	testenv.Must(t, err)
	got := map[string]setting{}
	for _, f := range report.Fields {
		if strings.HasPrefix(f.Path, "spec.") && f.Path != "spec.always" && f.Uncertain == "" {
			got[f.Path] = setting{strings.Trim(string(f.After), `"`), strings.Trim(string(f.Before), `"`), f.Set.User, f.Set.Sequence}
		}
	}
	if !maps.Equal(got, want) || report.Last.Sequence != at.Sequence || len(report.Warnings) > 0 {
		t.Errorf("blame at seq:%d warns of %v\n got %v\nwant %v", at.Sequence, report.Warnings, got, want)
	}
}

func checkFind(t *testing.T, log *history.Log, spans []*span, since, until record.Record, byTime bool) {
	t.Helper()
	where, err := history.ParseExpression(`object.spec.a == "0"`)
	testenv.Must(t, err)
	q := history.Query{Where: where, Since: history.Moment{Sequence: since.Sequence}, Until: history.Moment{Sequence: until.Sequence}}
	if byTime {
		q.Since, q.Until = history.Moment{Time: since.Time}, history.Moment{Time: until.Time}
	}
	var got, want []span
	for _, s := range spans {
		s := *s
		if until.Sequence != 0 && s.to > until.Sequence {
			s.to, s.endedBy = 0, ""
		}
		if (until.Sequence == 0 || s.from <= until.Sequence) && (s.to == 0 || s.to > since.Sequence) {
			want = append(want, s)
		}
	}
	matches, err := log.Find(t.Context(), q)
	testenv.Must(t, err)
	for _, m := range matches {
		s := span{name: m.Began.Address.Object.Name, beganBy: m.Began.User, from: m.Began.Sequence}
		if m.Ended != nil {
			s.endedBy, s.to = m.Ended.User, m.Ended.Sequence
		}
		if !m.BeganUnseen && !m.EndedUnseen {
			got = append(got, s)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("find from %s to %s\n got %v\nwant %v", q.Since, q.Until, got, want)
	}
}
