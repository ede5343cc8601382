package expression

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/decklog/decklog/record"
)

const pod = `{"kind":"Pod","metadata":{"name":"web","labels":{"a.b/c":"d\u0026e"},"creationTimestamp":null},` +
	`"spec":{"priority":9007199254740993,"share":0.5,"containers":[{"name":"a","image":"nginx:1"},` +
	`{"name":"b","image":"envoy:2","securityContext":{"privileged":true}}]},` +
	`"data":{"password":"hmac-sha256:01:aa"},"status":{"podIP":"10.1.2.3"}}`

func compile(t *testing.T, text string) *Program {
	t.Helper()
	p, err := Compile(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

func TestMatch(t *testing.T) {
	created := Input{Object: []byte(pod), Change: record.Created, User: "alice"}
	updated := Input{Object: []byte(pod), OldObject: []byte(strings.Replace(pod, "nginx:1", "nginx:0", 1)), Change: record.Updated}
	deleted := Input{Object: []byte(pod), Change: record.Deleted, UserUnknown: true}
	large := Input{Object: []byte(`{"padding":"` + strings.Repeat("x", scanLimit) + `",` + pod[1:]), Change: record.Created}
	keyless := Input{Object: []byte(`{"kind":"Secret","data":{"password":"redacted:"}}`), Change: record.Updated}
	keyless.OldObject = keyless.Object
	limited := Input{Object: []byte(`{"containers":[{},{"cpu":"1500m","memory":"1Gi","odd":"1e999999999"}]}`), Change: record.Created}
	for _, c := range []struct {
		text string
		in   Input
		// want is true, false or a part of the error.
		want string
	}{
		{`object.spec.containers.exists(c, c.securityContext.privileged)`, created, "true"},
		{`object.spec.containers.exists(c, c.securityContext.privileged)`, large, "true"},
		{`object.spec.containers.all(c, c.securityContext.privileged)`, created, "false"},
		{`size(object.spec.containers.filter(c, c.securityContext.privileged)) > 0`, created, "only some items have"},
		{`size(object.spec.containers.filter(c, c.stdin)) > 0`, created, "false"},
		{`object.spec.priority == 9007199254740993 && object.spec.priority != 9007199254740992`, created, "true"},
		{`object.spec.share < 1 && object.metadata.labels["a.b/c"] == "d&e" && "a.b/c" in object.metadata.labels`, created, "true"},
		{`object.metadata.labels == {"a.b/c": "d&e"}`, created, "true"},
		{`size(object.metadata) == 2 && !has(object.metadata.creationTimestamp)`, created, "true"},
		{`object.metadata.labels.exists(k, v, k.startsWith("a.")) && object.?spec.?paused.orValue(true)`, created, "true"},
		{`cidr("10.1.0.0/16").containsIP(object.status.podIP)`, created, "true"},
		{`object.spec.paused != true`, created, "false"},
		{`object.spec.containers[2].name == "c"`, created, "false"},
		{`oldObject == null && change == "created" && user == "alice"`, created, "true"},
		{`object.spec != oldObject.spec`, created, "false"},
		{`object.spec != oldObject.spec && object.status == oldObject.status && object.data == oldObject.data`, updated, "true"},
		{`object == null && oldObject.kind == "Pod"`, deleted, "true"},
		{`object != null && object.kind == "Pod"`, deleted, "false"},
		{`has(object.spec) && object.kind == "Pod"`, deleted, "true"},
		{`user == "alice" && object.kind == "Pod"`, deleted, ErrUnknownUser.Error()},
		{`user == "alice" && object.kind == "Secret"`, deleted, "false"},
		{`user == ""`, deleted, "true"},
		{`object.spec.priority > "3"`, created, "no such overload"},
		{`object.spec.containers.image == "nginx:1"`, created, "list"},
		{`object.metadata.name`, created, "not true or false"},
		{`object.data.password == "hunter2"`, created, "data.password, of which the log holds only a digest"},
		{`object.data.exists(k, object.data[k] == "hunter2")`, created, "only a digest"},
		{`!has(object.data.password)`, created, "false"},
		{`object.data.password != oldObject.data.password`, updated, "false"},
		{`object.data.password != "hunter2"`, created, "only a digest"},
		{`object.data.password == "hunter2" || object.kind == "Pod"`, created, "true"},
		{`object.data.password == "hunter2" && object.kind == "Secret"`, created, "false"},
		{`object.data.password == "hmac-sha256:01:aa"`, created, "true"},
		{`object.data.password != oldObject.data.password`, keyless, "only a digest"},
		{`object.data != oldObject.data`, keyless, "data, of which the log holds only a digest"},
		{`object == oldObject`, keyless, "only a digest"},
		{`object.kind == oldObject.kind && "password" in object.data`, keyless, "true"},
		{`object.containers.exists(c, c.cpu > 1)`, limited, "no such overload"},
		{`object.paused || object.containers[1].cpu > 1`, limited, "no such overload"},
		{`object.containers.exists(c, quantity(c.cpu).isGreaterThan(quantity("1")))`, limited, "true"},
		{`object.containers.exists(c, quantity(c.cpu).isLessThan(quantity("1.5")))`, limited, "false"},
		{`object.containers.exists(c, quantity(c.memory) == quantity("1024Mi"))`, limited, "true"},
		{`object.containers.exists(c, quantity(c.odd).compareTo(quantity("1")) > 0)`, limited, `"1e999999999" is not a quantity`},
		{`quantity(object.spec.share).isLessThan(quantity("1"))`, created, "no such overload"},
		{`isQuantity(object.kind)`, created, "false"},
	} {
		matched, err := compile(t, c.text).Match(c.in)
		if err == nil && fmt.Sprint(matched) != c.want || err != nil && (matched || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %v and %v, want %s", c.text, matched, err, c.want)
		}
	}
}

func TestCostLimitIsForOneRecord(t *testing.T) {
	p := compile(t, `object.items.all(a, object.items.all(b, a == b))`)
	list := func(n int) Input { return Input{Object: []byte(`{"items":[` + strings.Repeat("1,", n) + `1]}`)} }
	if _, err := p.Match(list(20_000)); err == nil || errors.Is(err, ErrUnknownUser) || !strings.Contains(err.Error(), "cost limit") {
		t.Errorf("a long list: %v", err)
	}
	if matched, err := p.Match(list(10)); !matched || err != nil {
		t.Errorf("a short list: %v, %v", matched, err)
	}
}

func TestMissingFields(t *testing.T) {
	for text, want := range map[string]string{
		`object.spec.containers.exists(c, c.securityContext.privileged)`: "[]",
		`object.spec.containers.exists(c, c.imag == "x")`:                "[spec.containers.imag]",
		`has(object.spce.x) || object.kind == "Pod"`:                     "[spce]",
		`object.kind.name == "Pod"`:                                      "[name]",
		`oldObject.kind == "Pod"`:                                        "[]",
	} {
		p := compile(t, text)
		if _, err := p.Match(Input{Object: []byte(pod)}); err != nil || fmt.Sprint(p.MissingFields()) != want {
			t.Errorf("%s: got %v and %v, want %s", text, p.MissingFields(), err, want)
		}
	}
}

func TestWrongExpressionsAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		`object.spec.replicas = 3`:         "expression:1:22",
		`spec.replicas == 3`:               "undeclared reference to 'spec'",
		` `:                                "For example",
		`user + "x"`:                       "type string",
		`change == "DELETE"`:               `"deleted"`,
		`user.matches("(")`:                "expression:1:14",
		strings.Repeat("(", 5000) + "true": "For example",
	} {
		if _, err := Compile(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %.300v, want %q", text, err, want)
		}
	}
}
