package history_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/testenv"
	"github.com/decklog/decklog/record"
)

func TestStateEqualsAModelAtEveryRecord(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	random := rand.New(rand.NewPCG(4, 1))
	model := map[string]record.Record{}
	type moment struct {
		last record.Record
		want []record.Record
	}
	var moments []moment
	for step := range 120 {
		path := fmt.Sprintf("%s/%s/o%02d", []string{"bank", "shop"}[random.IntN(2)], []string{"configmaps", "secrets"}[random.IntN(2)], random.IntN(14))
		change := record.Created
		if _, live := model[path]; live {
			change = []record.Type{record.Updated, record.Snapshot, record.Deleted}[random.IntN(3)]
		}
		r := f.Put(change, path, fmt.Sprintf(`"step":%d`, step))
		if model[path] = r; change == record.Deleted {
			delete(model, path)
		}
		moments = append(moments, moment{r, slices.SortedFunc(maps.Values(model), func(a, b record.Record) int { return strings.Compare(a.Subject, b.Subject) })})
	}
	for i, m := range moments {
		at := seq(m.last)
		if i%2 == 0 {
			at = history.Moment{Time: m.last.Time}
		}
		wantRecords(t, at.String(), f.state(t, history.Query{}, at), m.want...)
	}
	wantRecords(t, "now", f.state(t, history.Query{}, history.Moment{}), moments[len(moments)-1].want...)
	f.wantNoConsumers(t)
}

func TestOptingOutIsNoDeleteAndADeletedNamespaceStaysDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Namespace(record.Started, "gone")
	f.Namespace(record.Started, "out")
	kept := f.Put(record.Created, "out/configmaps/a", "")
	deleted := f.Namespace(record.Deleted, "gone")
	f.Namespace(record.Stopped, "gone")
	stopped := f.Namespace(record.Stopped, "out")
	wantRecords(t, "now", f.state(t, history.Query{}, history.Moment{}), kept, stopped)
	wantRecords(t, "with the deleted", f.state(t, history.Query{Deleted: true}, history.Moment{}), deleted, kept, stopped)
}

func TestCompare(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Put(record.Created, "shop/configmaps/changed", "")
	f.Put(record.Created, "shop/configmaps/deleted", "")
	same := f.Put(record.Created, "shop/configmaps/same", "")
	f.Put(record.Updated, "shop/configmaps/changed", `"metadata":{"labels":{"app":"web"}}`)
	f.Put(record.Deleted, "shop/configmaps/deleted", "")
	f.Put(record.Created, "shop/configmaps/brief", "")
	f.Put(record.Deleted, "shop/configmaps/brief", "")
	f.Put(record.Created, "shop/configmaps/new", "")
	f.Put(record.Created, "shop/configmaps/youngest", "")
	for want, labels := range map[string]func(map[string]string) bool{
		"-changed +changed; -deleted; +new; +youngest;": nil,
		"-changed +changed;":                            func(labels map[string]string) bool { return labels["app"] == "web" },
	} {
		differences, err := f.log.Compare(t.Context(), history.Query{Since: seq(same), Labels: labels})
		testenv.Must(t, err)
		got := ""
		for _, d := range differences {
			if d.Before != nil {
				got += " -" + d.Before.Address.Object.Name
			}
			if d.After != nil {
				got += " +" + d.After.Address.Object.Name
			}
			got += ";"
		}
		if strings.TrimSpace(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
