package ui

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/streams"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

const testLog = subjects.Log("default")

// fixture is a page in front of a real NATS server, whose log the test writes as a collector would.
type fixture struct {
	t      testing.TB
	nats   *testenv.NATS
	js     jetstream.JetStream
	server *Server
	url    string
	// at is the time of the next record.
	at time.Time
	// impersonator is that of the next actors.
	impersonator string
	// last is the sequence of the last message, and heads holds it for each subject.
	last  uint64
	heads map[string]uint64
}

func newFixture(t testing.TB) *fixture {
	t.Helper()
	f := &fixture{t: t, nats: testenv.NewNATS(t), at: time.Now().Add(-time.Hour).Truncate(time.Second), heads: map[string]uint64{}}
	f.js = f.nats.Connect(t)
	_, err := streams.OpenLog(t.Context(), f.js, testLog)
	testenv.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	server, err := New(Config{
		Listener: listener,
		History:  &history.Log{Source: history.Stream{JetStream: f.js, Cluster: string(testLog)}},
		Reachable: func() error {
			if !f.js.Conn().IsConnected() {
				return errors.New("NATS is down")
			}
			return nil
		},
	})
	testenv.Must(t, err)
	f.server, f.url = server, server.URL()
	done := make(chan error)
	go func() { done <- server.Run(t.Context()) }()
	t.Cleanup(func() { testenv.Must(t, <-done) })
	return f
}

// publish does not wait: call stored before reading.
func (f *fixture) publish(r record.Record) uint64 {
	f.t.Helper()
	_, err := f.js.PublishMsgAsync(&nats.Msg{Subject: r.Subject, Header: r.Header(), Data: r.Data}, jetstream.WithStallWait(testenv.Patience))
	testenv.Must(f.t, err)
	f.last++
	f.heads[r.Subject] = f.last
	return f.last
}

func (f *fixture) stored() { <-f.js.PublishAsyncComplete() }

// thing is an object of a test. Its kind is a name such as "Pod", or "apps/Deployment".
type thing struct {
	namespace, kind, name string
	owner                 *thing
}

func (o thing) types() (apiVersion, kind string) {
	if group, kind, found := strings.Cut(o.kind, "/"); found {
		return group + "/v1", kind
	}
	return "v1", o.kind
}

func (o thing) address() subjects.Object {
	apiVersion, kind := o.types()
	group := strings.TrimSuffix(strings.TrimSuffix(apiVersion, "v1"), "/")
	return subjects.Object{Namespace: o.namespace, Kind: subjects.Kind{Group: group, Resource: strings.ToLower(kind) + "s"}, Name: o.name}
}

func (o thing) uid() string { return record.NewID(o.address().String(), "") }

// record returns an object's next record. The fields, if any, are JSON members that follow its metadata.
func (f *fixture) record(t record.Type, o thing, fields string) record.Record {
	f.at = f.at.Add(time.Millisecond)
	subject, version := testLog.Object(o.address()), strconv.FormatUint(f.last+1, 10)
	apiVersion, kind := o.types()
	var owners string
	if o.owner != nil {
		ownerVersion, ownerKind := o.owner.types()
		owners = fmt.Sprintf(`,"ownerReferences":[{"apiVersion":%q,"kind":%q,"name":%q,"uid":%q,"controller":true}]`,
			ownerVersion, ownerKind, o.owner.name, o.owner.uid())
	}
	if fields != "" {
		fields = "," + fields
	}
	data := fmt.Sprintf(`{"apiVersion":%q,"kind":%q,"metadata":{"name":%q,"namespace":%q,"uid":%q,"resourceVersion":%q%s}%s}`,
		apiVersion, kind, o.name, o.namespace, o.uid(), version, owners, fields)
	return record.Record{
		Subject: subject, Address: subjects.Address{Log: testLog, Object: o.address()}, Type: t, ID: record.NewID(subject, version), Time: f.at,
		APIVersion: apiVersion, Kind: kind, UID: o.uid(), ResourceVersion: version, Manager: "kubectl",
		Previous: f.heads[subject], Data: []byte(data),
	}
}

func (f *fixture) write(t record.Type, o thing, fields string) uint64 {
	return f.publish(f.record(t, o, fields))
}

func (f *fixture) start(namespace string) {
	f.write(record.Started, thing{namespace: namespace, kind: "Namespace", name: namespace}, "")
}

func (f *fixture) note(subject string, t record.Type, note any) {
	f.t.Helper()
	r, err := record.NewNote(subject, t, f.at, note)
	testenv.Must(f.t, err)
	f.publish(r)
}

func (f *fixture) gap(kind subjects.Kind, length time.Duration) {
	from := f.at
	f.at = from.Add(length)
	f.note(testLog.Gap(kind), record.Gap,
		record.Interval{Kind: kind, From: from, To: f.at, Reason: "the API server no longer held these changes"})
}

func (f *fixture) announceAudit() {
	f.note(testLog.Source(string(record.FromAudit)), record.SourceNote,
		record.SourceState{Source: record.FromAudit, Expires: time.Now().Add(time.Hour), LastCall: f.at})
}

// credit says that a user made the change just written.
func (f *fixture) credit(o thing, effect record.Type, user string) {
	f.note(testLog.Actor(o.address()), record.ActorNote, record.Actor{
		User: user, Impersonator: f.impersonator, Groups: []string{"developers"}, Verb: "update",
		UserAgent: "kubectl/v1.34.3", SourceIPs: []string{"192.0.2.7"}, Source: record.FromAudit,
		Began: f.at.Add(-time.Millisecond), Ended: f.at, Effect: effect,
		UID: o.uid(), Version: strconv.FormatUint(f.heads[testLog.Object(o.address())], 10),
	})
}

// fill writes 20 objects for each Deployment. Each has 50 records, of about 2 KiB and with an actor, which end about now.
func (f *fixture) fill(namespace string, deployments int) (objects, records int) {
	const pods, versions = 18, 50
	var things []thing
	for d := range deployments {
		deployment := thing{namespace: namespace, kind: "apps/Deployment", name: fmt.Sprintf("service-%d", d)}
		set := thing{namespace: namespace, kind: "apps/ReplicaSet", name: deployment.name + "-7d4b9", owner: &deployment}
		things = append(things, deployment, set)
		for p := range pods {
			things = append(things, thing{namespace: namespace, kind: "Pod", name: fmt.Sprintf("%s-%d", set.name, p), owner: &set})
		}
	}
	var env []string
	for i := range 28 {
		env = append(env, fmt.Sprintf(`{"name":"SETTING_%d","value":%q}`, i, record.NewID("", strconv.Itoa(i))))
	}
	spec := `"spec":{"env":[` + strings.Join(env, ",") + `]},"status":{"observedGeneration":`
	const pace = 30 * time.Millisecond
	f.announceAudit()
	f.at = time.Now().Add(-time.Duration(len(things)*versions) * (pace + time.Millisecond))
	for version := range versions {
		change := record.Updated
		if version == 0 {
			change = record.Created
		}
		for _, i := range rand.New(rand.NewPCG(1, uint64(version))).Perm(len(things)) {
			f.at = f.at.Add(pace)
			f.write(change, things[i], spec+strconv.Itoa(version)+"}")
			f.credit(things[i], change, fmt.Sprint("user-", version%5))
		}
	}
	f.stored()
	return len(things), len(things) * versions
}

func (f *fixture) call(ctx context.Context, path string, change func(*http.Request)) *http.Response {
	f.t.Helper()
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, f.url+path, nil)
	testenv.Must(f.t, err)
	if change != nil {
		change(r)
	}
	response, err := http.DefaultClient.Do(r)
	testenv.Must(f.t, err)
	f.t.Cleanup(func() { response.Body.Close() })
	return response
}

func get[T any](f *fixture, path string, args ...any) T {
	f.t.Helper()
	body, err := testenv.Get(f.url + "api/" + fmt.Sprintf(path, args...))
	testenv.Must(f.t, err)
	var answer T
	testenv.Must(f.t, json.Unmarshal([]byte(body), &answer))
	return answer
}

// feed gathers the batches of one timeline.
type feed struct {
	batch
	t     testing.TB
	body  io.Closer
	lines *json.Decoder
}

// follow returns once the stored records have come.
func (f *fixture) follow(namespace, after string) *feed {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), testenv.Patience)
	f.t.Cleanup(cancel)
	response := f.call(ctx, "api/timeline?namespace="+namespace+"&after="+after, nil)
	all := &feed{t: f.t, body: response.Body, lines: json.NewDecoder(bufio.NewReader(response.Body))}
	all.until(func() bool { return all.Current })
	return all
}

func (f *feed) until(done func() bool) {
	f.t.Helper()
	for !done() {
		var next batch
		if err := f.lines.Decode(&next); err != nil {
			f.t.Fatalf("the timeline ended: %v; its last error was %q", err, f.Error)
		}
		f.batch = batch{
			Objects: append(f.Objects, next.Objects...), Authors: append(f.Authors, next.Authors...), Owners: append(f.Owners, next.Owners...),
			Changes: append(f.Changes, next.Changes...), Gaps: append(f.Gaps, next.Gaps...), Switches: append(f.Switches, next.Switches...),
			Traits: append(f.Traits, next.Traits...), Troubles: append(f.Troubles, next.Troubles...),
			Credits: append(f.Credits, next.Credits...), Reset: f.Reset || next.Reset, Current: next.Current, Resume: next.Resume, Error: next.Error,
		}
	}
}

// story returns "sequence name" for each change, followed by its user if known.
func (f *feed) story() []string {
	var lines []string
	credits := map[int64]int64{}
	for c := range slices.Chunk(f.Credits, 2) {
		credits[c[0]] = c[1]
	}
	for c := range slices.Chunk(f.Changes, 6) {
		author, credited := credits[c[0]]
		if !credited {
			author = c[4]
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%d %s %s", c[0], f.Objects[c[2]].Name, f.Authors[author].User)))
	}
	return lines
}
