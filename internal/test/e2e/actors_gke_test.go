package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/audit/auditlog"
	"github.com/decklog/decklog/internal/test/testenv"
)

// asGKE puts into an entry only what GKE keeps of an event. It has no bodies for ConfigMaps and Secrets.
func asGKE(e *auditlog.Event, cluster, user string, at time.Time) any {
	type fields = map[string]any
	ref, labels := e.ObjectRef, fields{}
	group := cmp.Or(ref.APIGroup, "core")
	var response struct{ Metadata struct{ Name string } }
	_ = json.Unmarshal(e.ResponseObject, &response) // It may have none.
	path := strings.TrimRight(ref.Resource+"/"+cmp.Or(ref.Name, response.Metadata.Name)+"/"+ref.Subresource, "/")
	payload := fields{
		"serviceName": "k8s.io", "authenticationInfo": fields{"principalEmail": user}, "status": fields{},
		"methodName": "io.k8s." + group + ".v1." + ref.Resource + "." + e.Verb, "resourceName": group + "/v1/namespaces/" + ref.Namespace + "/" + path,
	}
	if e.ResponseStatus.Code/100 != 2 {
		payload["status"] = fields{"code": 10}
	}
	if ref.Resource != "configmaps" && ref.Resource != "secrets" {
		payload["request"], payload["response"] = e.RequestObject, e.ResponseObject
	}
	if strings.Contains(e.RequestURI, "dryRun") {
		labels["command.gke.io/dryRun"] = ""
	}
	return fields{
		"insertId": e.AuditID, "timestamp": at, "labels": labels, "protoPayload": payload,
		"resource": fields{"labels": fields{"project_id": "shop", "location": "europe-west1", "cluster_name": cluster}},
	}
}

// checkGKE imports the API server's own log as gcloud would print it, beside a cluster in which someone else did the same.
func (r *actorsRig) checkGKE(t *testing.T, deeds *actorsDeeds) {
	native, err := os.ReadFile(r.auditFile)
	testenv.Must(t, err)
	var entries []any
	testenv.Must(t, auditlog.Read(bytes.NewReader(native), func(entry auditlog.Entry) error {
		if e := entry.Event; e != nil && e.Stage == "ResponseComplete" {
			user := cmp.Or(e.ImpersonatedUser, &e.User).Username
			entries = append(entries, asGKE(e, "prod", user, e.Received), asGKE(e, "staging", "mallory", e.Received))
		}
		return nil
	}))
	slices.Reverse(entries)
	text, err := json.MarshalIndent(entries, "", "  ")
	file := filepath.Join(t.TempDir(), "gke.json")
	testenv.Must(t, err)
	testenv.Must(t, os.WriteFile(file, text, 0o600))

	found := map[string]history.Entry{}
	var named int
	replay := func() error {
		named = 0
		for e, err := range r.logs["gke"].Replay(t.Context(), history.Query{Namespace: r.namespace}) {
			testenv.Must(t, err)
			if found[actorsKey(e.Type, e.UID, e.ResourceVersion)] = e; e.User != "" {
				named++
			}
		}
		for key, deed := range deeds.byKey {
			if _, recorded := found[key]; !recorded {
				return fmt.Errorf("%s is not recorded", deed.what)
			}
		}
		return nil
	}
	testenv.Eventually(t, replay)
	out := r.decklog(t, "gke", "actors", "import", file, "--from-cluster", "gke_shop_europe-west1_prod")
	testenv.Must(t, replay())
	if !strings.Contains(out, fmt.Sprintf("\n%d changes gained a name", named)) {
		t.Errorf("%d changes have a name, but the import says: %s", named, out)
	}
	late := deeds.seenLate(found)
	for key, deed := range deeds.byKey {
		switch e := found[key]; {
		case late[e.UID]:
		case e.User != "" && e.User != deed.user:
			t.Errorf("%s is credited to %s, but %s did it: %+v", deed.what, e.User, deed.user, e.Actor)
		case e.User == "" && e.Kind == "Deployment" && !deed.contested && !deed.byDelete:
			t.Errorf("%s has no name", deed.what)
		}
	}
	t.Logf("%d of %d changes have a name", named, len(found))
}
