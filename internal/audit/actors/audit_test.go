package actors

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/internal/test/testenv"
	"github.com/decklog/decklog/record"
	"github.com/decklog/decklog/subjects"
)

func TestWhatAnAuditEventClaims(t *testing.T) {
	now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	// Each case lays its fields over those of a successful patch.
	for fields, want := range map[string]string{
		`{}`:                                 "shop/configmaps/web updated",
		`{"verb":"get"}`:                     "",
		`{"stage":"RequestReceived"}`:        "",
		`{"requestURI":"/x?a=1&dryRun=All"}`: "",
		`{"responseStatus":{"code":201}}`:    "shop/configmaps/web created",
		`{"requestObject":{"dryRun":["All"]},"responseObject":{"metadata":7}}`: "shop/configmaps/web updated",
		`{"verb":"delete"}`: "shop/configmaps/web deleted, maybe a dry run",
		`{"verb":"delete","level":"Request","requestObject":"skipped-too-big-size-object"}`:                             "shop/configmaps/web deleted, maybe a dry run",
		`{"verb":"delete","level":"Request"}`:                                                                           "shop/configmaps/web deleted",
		`{"verb":"delete","level":"Request","annotations":{"audit.k8s.io/truncated":"true"}}`:                           "shop/configmaps/web deleted, maybe a dry run",
		`{"verb":"delete","responseObject":{"metadata":{"deletionTimestamp":"2026-01-01T11:00:00Z"}}}`:                  "",
		`{"verb":"create","objectRef":{"subresource":"eviction"},"requestObject":{"deleteOptions":{"dryRun":["All"]}}}`: "",
		`{"verb":"create","objectRef":{"subresource":"exec"}}`:                                                          "",
		`{"verb":"create","objectRef":{"resource":"namespaces","namespace":""}}`:                                        "web/namespaces/web created",
		`{"objectRef":{"resource":"nodes","namespace":""}}`:                                                             ":cluster/nodes/web updated",
	} {
		var e auditlog.Event
		testenv.Must(t, json.Unmarshal([]byte(event("shop", "web", now)), &e))
		testenv.Must(t, json.Unmarshal([]byte(fields), &e))
		var got string
		for _, c := range auditClaims(&e, record.FromAudit) {
			if got += c.object.String() + " " + string(c.actor.Effect); c.actor.MaybeDryRun {
				got += ", maybe a dry run"
			}
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", fields, got, want)
		}
	}
}

func TestACallerCannotMakeItsRecordTooLargeToStore(t *testing.T) {
	long := strings.Repeat("<é", 1<<20)
	many := make([]string, 1000)
	for i := range many {
		many[i] = long
	}
	object, _ := locate(subjects.Kind{Resource: "pods"}, "shop", long)
	r, err := claim{object, record.Actor{User: long, UserAgent: long, RequestID: long, Groups: many, SourceIPs: many}}.record(testLog)
	if err != nil || len(r.Data) > 128<<10 {
		t.Errorf("%d bytes, %v", len(r.Data), err)
	}
}
