package auditlog

import (
	"encoding/json"
	"errors"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/decklog/decklog/internal/core/escape"
	"github.com/decklog/decklog/internal/core/manifest"
)

// clusterForms match a GKE context, an AKS resource id, an EKS ARN and an EKS log group. Their groups are the parts of the name.
var clusterForms = []*regexp.Regexp{
	regexp.MustCompile(`^gke_([^_]+)_([^_]+)_(.+)$`),
	regexp.MustCompile(`^projects/([^/]+)/(?:locations|zones)/([^/]+)/clusters/(.+)$`),
	regexp.MustCompile(`^/subscriptions/([^/]+)/resourcegroups/([^/]+)/providers/[^/]+/managedclusters/(.+)$`),
	regexp.MustCompile(`^arn:[^:]+:eks:[^:]*:(\d+):cluster/(.+)$`),
	regexp.MustCompile(`^(?:(\d*):)?/aws/eks/([^/]+)/cluster$`),
}

// ClusterName turns a cloud's id of a cluster into project/location/name, subscription/group/name or account/name, in lower case.
func ClusterName(id string) string {
	id = escape.Runes(strings.ToLower(strings.TrimSpace(id)), escape.IsControl, func(rune) string { return "?" })
	for _, form := range clusterForms {
		if parts := form.FindStringSubmatch(id); parts != nil {
			return strings.TrimPrefix(strings.Join(parts[1:], "/"), "/")
		}
	}
	return id
}

// readAKSRow reads a row of the tables AKSAudit and AKSAuditAdmin. Its columns are an Event's fields, but for the times.
func (r *reader) readAKSRow(row object, w wrapping) error {
	fields := object{"requestReceivedTimestamp": row.first("requestreceivedtime"), "stageTimestamp": row.first("stagereceivedtime")}
	for _, name := range []string{"auditid", "level", "stage", "requesturi", "verb", "useragent"} {
		fields[name] = row.first(name)
	}
	for _, name := range []string{"user", "sourceips", "objectref", "responsestatus", "annotations", "requestobject", "responseobject"} {
		// The az CLI and CSV give these as strings of JSON.
		switch text := row.text(name); {
		case text == "" || strings.HasPrefix(text, "skipped-"):
			fields[name] = row.first(name)
		case json.Valid([]byte(text)):
			fields[name] = json.RawMessage(text)
		case text != "None":
			return cutOff([]byte(`"auditID":` + string(row["auditid"])))
		}
	}
	value, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	event := new(Event)
	if err := json.Unmarshal(value, event); err != nil {
		return err
	}
	if row["user"] == nil || row["objectref"] == nil || row["responsestatus"] == nil || row["requesturi"] == nil {
		return errors.New("an AKSAudit row without User, ObjectRef, ResponseStatus or RequestUri: query all its columns")
	}
	if err := event.Check(); err != nil {
		return err
	}
	r.yield(Entry{Event: event, Cluster: w.cluster})
	return nil
}

// gkeEntry is the part of a Cloud Logging LogEntry that matters here.
type gkeEntry struct {
	insertID  string
	timestamp time.Time
	labels    map[string]string
	operation struct {
		ID          string
		First, Last bool
	}
	resource struct {
		Type   string
		Labels struct {
			Project  string `json:"project_id"`
			Location string `json:"location"`
			Cluster  string `json:"cluster_name"`
		}
	}
	payload struct {
		ServiceName, MethodName, ResourceName string
		AuthenticationInfo                    struct{ PrincipalEmail string }
		RequestMetadata                       struct{ CallerIP, CallerSuppliedUserAgent string }
		// Status has a gRPC code, so 0 is success.
		Status            struct{ Code int }
		Request, Response json.RawMessage
	}
}

// gkeSpread is about as long as a write takes.
const gkeSpread = 25 * time.Millisecond

func (r *reader) readGKE(o object) error {
	var g gkeEntry
	for key, field := range map[string]any{
		"insertid": &g.insertID, "timestamp": &g.timestamp, "labels": &g.labels,
		"operation": &g.operation, "resource": &g.resource, "protopayload": &g.payload,
	} {
		if value := o.first(key); value != nil {
			if err := json.Unmarshal(value, field); err != nil {
				return err
			}
		}
	}
	// Changes to the cluster itself are made through Google's own API.
	if g.payload.ServiceName != "" && g.payload.ServiceName != "k8s.io" {
		r.other()
		return nil
	}
	// Keys come in the order of the alphabet, so YAML that is cut off lacks the timestamp.
	if g.timestamp.IsZero() || g.payload.ServiceName == "" || g.payload.MethodName == "" || g.insertID+g.operation.ID == "" {
		return errors.New("a GKE entry that is cut off or lacks timestamp, insertId, serviceName or methodName")
	}
	entry := Entry{Event: g.event()}
	if labels := g.resource.Labels; labels.Cluster != "" {
		entry.Cluster = ClusterName(labels.Project + "/" + labels.Location + "/" + labels.Cluster)
	}
	r.yield(entry)
	return nil
}

func (g *gkeEntry) event() *Event {
	p := &g.payload
	e := &Event{
		AuditID: g.operation.ID, Level: "Metadata", Stage: "ResponseComplete",
		Verb: p.MethodName[strings.LastIndex(p.MethodName, ".")+1:], ObjectRef: gkeObject(p.ResourceName, p.MethodName),
		User: User{Username: p.AuthenticationInfo.PrincipalEmail}, UserAgent: p.RequestMetadata.CallerSuppliedUserAgent,
		RequestObject: p.Request, ResponseObject: p.Response, Received: g.timestamp, Spread: gkeSpread,
	}
	if e.AuditID == "" {
		e.AuditID = g.insertID
	}
	if g.operation.First && !g.operation.Last {
		e.Stage = "ResponseStarted"
	}
	if p.Request != nil || p.Response != nil {
		e.Level = "Request"
	}
	if p.Status.Code == 0 {
		e.ResponseStatus.Code = http.StatusOK
	}
	if p.RequestMetadata.CallerIP != "" {
		e.SourceIPs = []string{p.RequestMetadata.CallerIP}
	}
	if _, dryRun := g.labels["command.gke.io/dryRun"]; dryRun {
		e.RequestURI = "?dryRun=All"
	}
	e.Annotations.Truncated = g.labels["audit.k8s.io/truncated"]
	e.MayHaveCreated = e.Verb == "patch" && e.ObjectRef.Subresource == ""

	if e.Verb == "update" {
		e.ObjectRef.ResourceVersion = manifest.Text(p.Request, "metadata", "resourceVersion")
	}
	if e.Verb == "delete" && manifest.Text(p.Response, "kind") == "Status" {
		e.ResponseStatus.Details.UID = manifest.Text(p.Response, "details", "uid")
	}
	return e
}

// gkeObject reads GROUP/VERSION[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]].
func gkeObject(resourceName, method string) ObjectRef {
	parts := append(strings.Split(resourceName, "/"), make([]string, 7)...)
	ref, path := ObjectRef{APIGroup: parts[0]}, parts[2:]
	if ref.APIGroup == "core" {
		ref.APIGroup = ""
	}
	// Only the method tells namespaces/shop/finalize, the Namespace itself, from a kind called finalize.
	ofNamespace := strings.HasPrefix(method, "io.k8s.core.v1.namespaces.") && path[2] != "namespaces"
	if path[0] == "namespaces" && !ofNamespace {
		ref.Namespace, path = path[1], path[2:]
	}
	ref.Resource, ref.Name, ref.Subresource = path[0], path[1], path[2]
	return ref
}
