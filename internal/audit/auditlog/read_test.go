package auditlog

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/internal/test/testenv"
)

const (
	when       = "2026-01-02T03:04:05.678901Z"
	aksCluster = "/SUBSCRIPTIONS/0-1/RESOURCEGROUPS/SHOP/PROVIDERS/MICROSOFT.CONTAINERSERVICE/MANAGEDCLUSTERS/PROD"
)

func native(name string) string {
	return fmt.Sprintf(`{"kind":"Event","level":"Metadata","auditID":"id-%[1]s","stage":"ResponseComplete","verb":"patch",`+
		`"user":{"username":"alice","groups":["a \"]} b"]},"sourceIPs":["192.0.2.1"],"objectRef":{"resource":"configmaps","namespace":"shop",`+
		`"name":%[1]q},"responseStatus":{"code":200},"requestReceivedTimestamp":%[2]q,"stageTimestamp":%[2]q}`, name, when)
}

func gke(name string) string {
	return fmt.Sprintf(`{"insertId":"id-%[1]s","operation":{"first":true,"id":"id-%[1]s","last":true},"protoPayload":{`+
		`"authenticationInfo":{"principalEmail":"alice"},"methodName":"io.k8s.core.v1.configmaps.patch",`+
		`"resourceName":"core/v1/namespaces/shop/configmaps/%[1]s","serviceName":"k8s.io","status":{}},"resource":{"labels":{`+
		`"cluster_name":"prod","location":"europe-west1","project_id":"shop"},"type":"k8s_cluster"},"timestamp":%[2]q}`, name, when)
}

func aks(category, log string) string {
	return fmt.Sprintf(`{ "category": %q, "properties": {"log":%q,"stream":"stdout"}, "resourceId": %q}`, category, log+"\n", aksCluster)
}

const aksColumns = "AuditId,Stage,RequestUri,Verb,User,ObjectRef,ResponseStatus,RequestObject,RequestReceivedTime,_ResourceId"

func aksCells(name string) []string {
	ref := `{"resource":"configmaps","namespace":"shop","name":"` + name + `"}`
	return []string{"id-" + name, "ResponseComplete", "/api", "patch", `{"username":"alice"}`, ref, `{"code":200}`, "None", when, aksCluster}
}

func aksRow(name string) string {
	row := map[string]string{}
	for i, column := range strings.Split(aksColumns, ",") {
		row[column] = aksCells(name)[i]
	}
	return encode(row)
}

func encode(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func indented(text, indent string) string {
	var out bytes.Buffer
	_ = json.Indent(&out, []byte(text), "", indent)
	return out.String() + "\n"
}

func asYAML(text string) string {
	out, _ := yaml.JSONToYAML([]byte(text))
	return "---\n" + string(out)
}

func csvRow(cells ...string) string {
	for i, cell := range cells {
		cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return strings.Join(cells, ",") + "\r\n"
}

func gzipped(text string) string {
	var out bytes.Buffer
	writer := gzip.NewWriter(&out)
	_, _ = writer.Write([]byte(text)) // A buffer takes everything.
	writer.Close()
	return out.String()
}

// summary gives each event's object and cluster, and each fault with its place.
func summary(in io.Reader) string {
	var parts []string
	err := Read(in, func(e Entry) error {
		switch {
		case e.Fault != nil:
			parts = append(parts, fmt.Sprintf("%s: %v", e.At, e.Fault))
		case e.Event != nil && (e.Event.User.Username != "alice" || e.Event.ResponseStatus.Code != 200 || e.Event.Verb != "patch"):
			parts = append(parts, fmt.Sprintf("misread as %+v", e.Event))
		case e.Event != nil:
			parts = append(parts, strings.TrimSuffix(e.Event.ObjectRef.Name+"@"+e.Cluster, "@"))
		}
		return nil
	})
	if err != nil {
		parts = append(parts, err.Error())
	}
	return strings.Join(parts, "; ")
}

func TestEveryFormIsRead(t *testing.T) {
	a, b := native("a"), native("b")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(a + "\r\n" + b)
	testenv.Must(t, err)
	subscription := func(event string) string {
		return gzipped(fmt.Sprintf(`{"logEvents":[{"id":"1","message":%q}],"logGroup":"/aws/eks/prod/cluster","owner":"12"}`, event))
	}
	base := func(text string) string { return encode(base64.StdEncoding.EncodeToString([]byte(text))) }
	result := func(event string) string {
		return fmt.Sprintf(`[{"field":"@timestamp","value":"now"},{"field":"@message","value":%q}]`, event)
	}
	events := fmt.Sprintf(`{"events":[{"message":%q},{"logStreamName":"authenticator-1","message":"hello"},{"message":%q}],"nextToken":"x"}`,
		a, b)
	var columns []map[string]string
	for name := range strings.SplitSeq(aksColumns, ",") {
		columns = append(columns, map[string]string{"name": name})
	}
	table := `{"tables":[{"name":"Result","columns":` + encode(columns) + `,"rows":` + encode([][]string{aksCells("a"), aksCells("b")}) + `}]}`

	for cluster, forms := range map[string]map[string]string{
		"": {
			"lines":                     a + "\n" + b + "\n",
			"Windows":                   "\ufeff" + a + "\r\n\r\n" + b,
			"UTF-16":                    utf16,
			"gzip":                      gzipped(a+"\n") + gzipped(b),
			"a webhook's batch":         `{"kind":"EventList","items":[` + a + "," + b + "]}",
			"an array":                  "[" + a + "," + b + "]",
			"an element a line":         "[\n" + a + ",\n" + b + "\n]",
			"jq's output":               indented(a, "  ") + indented(b, "\t"),
			"no indentation":            indented(events, ""),
			"strings":                   encode(a) + "\n" + encode(b),
			"export to S3":              gzipped(when + " " + a + "\n" + when + " " + b + "\n"),
			"filter-log-events":         indented(events, "    "),
			"filter-log-events as text": "EVENTS\t1\t2\tstream\t" + a + "\t3\nEVENTS\t1\t2\tstream\t" + b + "\t3\nSEARCHEDLOGSTREAMS\tstream\tTrue\n",
			"only messages as text":     a + "\t" + b + "\n",
			"get-log-events as text":    "b/1/s\tf/2/s\nEVENTS\t1\t" + a + "\t3\nEVENTS\t1\t" + b + "\t3\n",
			"other streams as text":     "EVENTS\t1\t2\tkube-scheduler-1\tI0102 map{\"a\":1}\t3\n" + a + b,
			"aws logs tail":             when + " authenticator-1 hello\n" + when + " kube-apiserver-audit-1 " + a + "\n" + b,
			"Logs Insights":             fmt.Sprintf("[\n  {\"@timestamp\": \"now\", \"@message\": %s},\n  {\"@message\": %q}\n]", a, b),
			"Logs Insights as CSV":      "@timestamp,@message\n" + csvRow("now", a) + csvRow("now", b),
			"get-query-results":         indented(`{"results":[`+result(a)+","+result(b)+`],"status":"Complete"}`, "    "),
		},
		"@12/prod": {
			"Firehose": gzipped(gzipped(`{"messageType":"CONTROL_MESSAGE","logEvents":[{"message":"hello"}]}`) + subscription(a) + subscription(b)),
			"Kinesis":  `{"Records":[{"Data":` + base(subscription(a)) + `}]}` + `{"awslogs":{"data":` + base(subscription(b)) + `}}`,
		},
		"@shop/europe-west1/prod": {
			"gcloud":         indented("["+gke("a")+`,{"protoPayload":{"serviceName":"container.googleapis.com"}},`+gke("b")+"]", "  "),
			"gcloud as YAML": asYAML(gke("a")) + asYAML(gke("b")),
			"Pub/Sub, REST":  `{"receivedMessages":[{"message":{"data":` + base(gke("a")) + `}},{"message":{"data":` + base(gke("b")) + `}}]}`,
			"Cloud Storage":  gke("a") + "\n" + gke("b"),
			"Pub/Sub":        `[{"message":{"data":` + base(gke("a")) + `}},{"message":{"data":` + base(gke("b")) + `}}]`,
		},
		"@0-1/shop/prod": {
			"storage account":  aks("kube-audit", a) + "\n" + aks("kube-audit-admin", b),
			"Event Hub":        `{"records": [` + aks("kube-audit", a) + "," + aks("guard", "hello") + "," + aks("kube-audit", b) + "]}",
			"AzureDiagnostics": "Category, Log_s, ResourceId\r\n \r\n" + csvRow("kube-audit", a, aksCluster) + csvRow("kube-audit", b, aksCluster),
			"az":               indented("["+aksRow("a")+","+aksRow("b")+"]", "  "),
			"REST":             table,
			"REST, indented":   indented(table, "  "),
			"the portal":       strings.Replace(aksColumns, "Time", "Time [UTC]", 1) + "\r\n" + csvRow(aksCells("a")...) + csvRow(aksCells("b")...),
		},
	} {
		for form, text := range forms {
			for _, in := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				if got := summary(in); got != "a"+cluster+"; b"+cluster {
					t.Errorf("%s: %s", form, got)
				}
			}
		}
	}
}

func TestBadEntriesAreNamedAndTheRestIsRead(t *testing.T) {
	a, b := native("a"), native("b")
	for text, want := range map[string]string{
		a[:90] + "\n" + b: "line 1: cut off (request id-a); b",
		`[{"message":` + encode(a[:90]+"[Truncated...]") + "}," + b + "]":    "line 1, entry 1: cut off (request id-a); b",
		"[\n" + a[:90] + "\n" + b + "\n]":                                    "line 2: cut off (request id-a); b",
		a[:90] + "[Truncated...]\t" + b:                                      "line 1: cut off (request id-a); b",
		a[:len(a)-1] + "[Truncated...]\t" + b:                                "line 1: cut off (request id-a); b",
		"[\n" + a + ",\n":                                                    "a; line 3: cut off",
		`{"records":[` + a + "," + b[:90] + "\n" + `{"records":[` + b + "]}": "a; line 1, entry 2: cut off (request id-b); b",
		aks("kube-audit", a[:90]):                                            "line 1: cut off (request id-a)",
		asYAML(gke("a"))[:250]:                                               "line 2: a GKE entry that is cut off",
		"[INFO] secret\n" + a:                                                "line 1: plain text, not an audit event; a",
		`{"level":"info"}` + "\n" + a:                                        "line 1: not a Kubernetes audit event",
		when + ` AUDIT: id="1" user="secret"`:                                "line 1: the legacy audit format",
		"Title\nlog_s\n" + csvRow(a):                                         "line 1: plain text, not an audit event; line 2: plain text, not an audit event; line 3: a row of CSV",
		`{"class_uid":6003}`:                                                 "line 1: an OCSF event",
		`{"logName":"x","protopayload_auditlog":{}}`:                         "line 1: a row of a BigQuery sink",
		"Obj\x01secret":                                                      "it is Avro",
		"H4sIsecret==":                                                       "line 1: base64",
		strings.Replace(aksRow("a"), when, "1/2/2026", 1):                    "line 1: a timestamp is not in RFC 3339 form",
		strings.Repeat(`{"items":[`, 1000):                                   "line 1, entry 1: cut off",
	} {
		if got := summary(strings.NewReader(text)); !strings.HasPrefix(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%.200s:\n got %.300s\nwant %s", text, got, want)
		}
	}
}

func TestALineThatIsCutAnywhereCostsOnlyItself(t *testing.T) {
	for _, form := range []func(string) string{native, gke, aksRow, func(name string) string { return aks("kube-audit", native(name)) }} {
		whole := strings.Split(summary(strings.NewReader(form("a")+"\n"+form("c"))), "; ")
		for length := 1; length < len(form("b")); length++ {
			got := strings.Split(summary(strings.NewReader(form("a")+"\n"+form("b")[:length]+"\n"+form("c")+"\n")), "; ")
			if len(got) != 3 || !strings.HasPrefix(got[1], "line 2: cut off") || !slices.Equal([]string{got[0], got[2]}, whole) {
				t.Errorf("after %s: %q", form("b")[:length], got)
			}
		}
	}
}

func TestDamageNeverStopsTheReading(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sound := indented(`{"records":[`+aks("kube-audit", native("a"))+","+gke("b")+"]}", " ") + "[" + aksRow("c") + "]\n"
	for range 500 {
		text := []byte(sound)
		for range 3 {
			text[random.IntN(len(text))] = "{}[]\",:\\\n x"[random.IntN(11)]
		}
		if got := summary(bytes.NewReader(append(text, "\n\n"+native("y")+"\n"+native("z")...))); !strings.Contains(got, "; z") {
			t.Fatalf("%s\ngave %s", text, got)
		}
	}
}

func TestALongListIsNotHeldInMemory(t *testing.T) {
	const count = 4000
	element := `{"message":` + encode(strings.Replace(native("a"), "alice", strings.Repeat("a", 4000), 1)) + "},"
	for _, opening := range []string{"[", `{"events": [`} {
		parts := []io.Reader{strings.NewReader(opening)}
		for range count {
			parts = append(parts, strings.NewReader(element))
		}
		var seen int
		var memory runtime.MemStats
		testenv.Must(t, Read(io.MultiReader(parts...), func(e Entry) error {
			if seen++; seen == count {
				runtime.GC()
				runtime.ReadMemStats(&memory)
			}
			return nil
		}))
		if seen < count || memory.HeapAlloc > uint64(count*len(element)/2) {
			t.Errorf("after %s: %d entries, in a heap of %d bytes", opening, seen, memory.HeapAlloc)
		}
	}
}

func TestGKENamesItsObjects(t *testing.T) {
	for names, want := range map[string]ObjectRef{
		"apps/v1/namespaces/shop/deployments/web/scale io.k8s.apps.v1.deployments.scale.patch": {
			APIGroup: "apps", Resource: "deployments", Subresource: "scale", Namespace: "shop", Name: "web",
		},
		"example.com/v1/namespaces/shop/backups com.example.v1.backups.create":       {APIGroup: "example.com", Resource: "backups", Namespace: "shop"},
		"core/v1/namespaces/shop io.k8s.core.v1.namespaces.patch":                    {Resource: "namespaces", Name: "shop"},
		"core/v1/namespaces/shop/finalize io.k8s.core.v1.namespaces.finalize.update": {Resource: "namespaces", Name: "shop", Subresource: "finalize"},
		"core/v1/namespaces/shop/namespaces/shop io.k8s.core.v1.namespaces.delete":   {Resource: "namespaces", Name: "shop", Namespace: "shop"},
		"core/v1/nodes/one io.k8s.core.v1.nodes.patch":                               {Resource: "nodes", Name: "one"},
	} {
		if resource, method, _ := strings.Cut(names, " "); gkeObject(resource, method) != want {
			t.Errorf("%s: got %+v", names, gkeObject(resource, method))
		}
	}
}
