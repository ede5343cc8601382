// Package restore turns a past state into manifests that one `kubectl apply` brings back.
package restore

import (
	"cmp"
	"errors"
	"slices"

	"github.com/decklog/decklog/history"
	"github.com/decklog/decklog/internal/core/feed"
	"github.com/decklog/decklog/internal/core/manifest"
)

// Plan is what to apply, and what to tell the person who applies it.
type Plan struct {
	// Objects are in the order in which they must be applied.
	Objects []history.Entry
	Notes   []Note
	// Lost has the objects that are needed, but whose values the log does not have.
	Lost []Loss
}

// Note is one remark about some objects.
type Note struct {
	Text    string
	Objects []*history.Entry
}

// Loss says why an object cannot be restored.
type Loss struct {
	Entry *history.Entry
	Err   error
}

// Prepare plans the restoring of a state. It leaves out what the cluster makes again by
// itself and what has run its course, unless the objects were asked for by name.
func Prepare(entries []history.Entry, named bool) Plan {
	var p Plan
	selecting := map[[2]string]bool{}
	for i := range entries {
		if e := &entries[i]; kindOf(e) == "services" && manifest.Field(e.Data, "spec", "selector") != nil {
			selecting[placeOf(e)] = true
		}
	}
	for i := range entries {
		e := &entries[i]
		if reason := leftOut(e, selecting); reason != "" && !named {
			p.note("left out "+reason, e)
		} else if err := p.add(e); err != nil {
			p.Lost = append(p.Lost, Loss{e, err})
		}
	}
	slices.SortStableFunc(p.Objects, func(a, b history.Entry) int { return cmp.Compare(stage(&a), stage(&b)) })
	return p
}

func (p *Plan) add(e *history.Entry) error {
	// kubectl keeps a copy of what it applies in an annotation, and those may not be larger.
	const largestApplied = 256 << 10
	if e.Omitted != "" {
		return errors.New("the log lacks its manifest")
	}
	if manifest.Text(e.Data, "type") == "helm.sh/release.v1" {
		p.note("Helm keeps its releases in Secrets, so it will not know these; install each chart again to take its objects over", e)
	}
	cleaned, remark, err := clean(e.Data)
	if err != nil {
		return err
	}
	if remark != "" {
		p.note(remark, e)
	}
	if len(cleaned) > largestApplied {
		p.note("too large for a plain kubectl apply, so add --server-side", e)
	}
	p.Objects = append(p.Objects, *e)
	p.Objects[len(p.Objects)-1].Data = cleaned
	return nil
}

func (p *Plan) note(text string, e *history.Entry) {
	i := slices.IndexFunc(p.Notes, func(n Note) bool { return n.Text == text })
	if i < 0 {
		i, p.Notes = len(p.Notes), append(p.Notes, Note{Text: text})
	}
	p.Notes[i].Objects = append(p.Notes[i].Objects, e)
}

func kindOf(e *history.Entry) string { return e.Address.Object.Kind.String() }
func placeOf(e *history.Entry) [2]string {
	return [2]string{e.Address.Object.Namespace, e.Address.Object.Name}
}

// leftOut says what sort of object e is if applying it would get in the way, and otherwise returns "".
// selecting has the Services whose Endpoints a controller keeps.
func leftOut(e *history.Entry, selecting map[[2]string]bool) string {
	const remade, finished = "what controllers make again", "what had finished, and would run again"
	has := func(path ...string) bool { return manifest.Field(e.Data, path...) != nil }
	kind, name := kindOf(e), e.Address.Object.Name
	switch phase := manifest.Text(e.Data, "status", "phase"); {
	case kind == "jobs.batch" && hasFinished(e.Data), kind == "pods" && (phase == "Succeeded" || phase == "Failed"):
		return finished
	case manifest.HasController(e.Data),
		has("metadata", "annotations", feed.SourceAnnotation) && !has("metadata", "annotations", "decklog.io/pull-from"),
		kind == "configmaps" && name == "kube-root-ca.crt",
		kind == "serviceaccounts" && name == "default" && isUntouched(e.Data),
		kind == "endpoints" && (selecting[placeOf(e)] || has("metadata", "labels", "endpoints.kubernetes.io/managed-by")):
		return remade
	case slices.Contains([]string{
		"events", "leases.coordination.k8s.io", "nodes", "csinodes.storage.k8s.io", "volumeattachments.storage.k8s.io",
		"ipaddresses.networking.k8s.io", "certificatesigningrequests.certificates.k8s.io",
	}, kind):
		return "what running programs write about themselves"
	}
	return ""
}

// hasFinished is also true for a Job whose outcome is settled, and which only waits for its Pods to end.
func hasFinished(job []byte) bool {
	outcomes := []string{"Complete", "Failed", "SuccessCriteriaMet", "FailureTarget"}
	for condition := range manifest.Elements(manifest.Field(job, "status", "conditions")) {
		if slices.Contains(outcomes, manifest.Text(condition, "type")) && manifest.Text(condition, "status") == "True" {
			return true
		}
	}
	return false
}

// isUntouched reports whether a ServiceAccount is as its controller makes it.
func isUntouched(account []byte) bool {
	paths := [][]string{{"imagePullSecrets"}, {"automountServiceAccountToken"}, {"metadata", "annotations"}, {"metadata", "labels"}}
	return !slices.ContainsFunc(paths, func(path []string) bool { return manifest.Field(account, path...) != nil })
}

// stages has the kinds that must come before the others, and after them. The empty name stands for the others.
var stages = []string{
	"namespaces", "customresourcedefinitions.apiextensions.k8s.io", "priorityclasses.scheduling.k8s.io", "storageclasses.storage.k8s.io",
	"clusterroles.rbac.authorization.k8s.io", "roles.rbac.authorization.k8s.io", "networkpolicies.networking.k8s.io", "limitranges",
	"secrets", "configmaps", "persistentvolumes", "persistentvolumeclaims", "services", "",
	// These come late, so that the controller has made the default account, and the apply changes that.
	"serviceaccounts",
	"deployments.apps", "statefulsets.apps", "daemonsets.apps", "replicasets.apps", "replicationcontrollers",
	"cronjobs.batch", "jobs.batch", "pods",
	// A new quota refuses everything until it has been counted, and a webhook until it is served.
	"resourcequotas",
	"mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io",
}

func stage(e *history.Entry) int {
	if i := slices.Index(stages, kindOf(e)); i >= 0 {
		return i
	}
	return slices.Index(stages, "")
}
