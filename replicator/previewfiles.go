package replicator

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/decklog/decklog/replicator/internal/objectfile"
	"github.com/decklog/decklog/replicator/internal/plan"
	"github.com/decklog/decklog/replicator/internal/policy"
)

// Manifests is a file of Kubernetes objects, as YAML or JSON.
type Manifests struct {
	// Name is what findings call the file.
	Name    string
	Content []byte
	// Namespace is that of the objects that name none.
	Namespace string
	// InFolder marks a file that was found by searching a folder. It may hold anything, and only what concerns replication is reported.
	InFolder bool
	// LeftOut, if set, is why the file is not planned. That is reported if the file has replication annotations.
	LeftOut string
}

// givenObject is what is known of an object from a file, besides its content.
type givenObject struct {
	position string
	indirect bool
}

func (p *preview) readFile(given Manifests) error {
	report := func(action string, line int, message string) {
		position := given.Name
		if line > 0 {
			position = fmt.Sprintf("%s:%d", given.Name, line)
		}
		p.findings = append(p.findings, Finding{Action: action, Position: position, Message: message})
	}
	if given.LeftOut != "" {
		if objectfile.MentionsReplication(given.Content) {
			report("warning", 0, "its replication annotations are not planned, because "+given.LeftOut)
		}
		return nil
	}
	// unrendered reports once for the file.
	var reported bool
	unrendered := func(line int) {
		if !reported {
			report("warning", line, "the replication annotations here are not planned, because this is no Kubernetes object: render it first")
		}
		reported = true
	}
	file, err := objectfile.Read(given.Content, given.Namespace)
	switch {
	case err == nil:
	case !given.InFolder:
		return err
	case !objectfile.MentionsReplication(given.Content):
		return nil
	case objectfile.IsTemplate(given.Content):
		report("warning", 0, "its replication annotations are not planned, because it is "+err.Error())
		return nil
	default:
		report("error", 0, err.Error())
		return nil
	}
	for _, fault := range file.Faults {
		switch {
		case given.InFolder && fault.Unrelated:
		case given.InFolder && fault.NotAnObject:
			unrendered(fault.Line)
		default:
			report("error", fault.Line, fault.Message)
		}
	}
	for _, warning := range file.Warnings {
		report("warning", warning.Line, warning.Message)
	}
	if file.Others > 0 && !given.InFolder {
		report("note", 0, fmt.Sprintf("only Secrets, ConfigMaps and Namespaces are planned; other objects passed over: %d", file.Others))
	}
	if file.IsEmpty() && !given.InFolder {
		report("warning", 0, "it holds no object: check the command that wrote it")
	}
	for _, object := range file.Objects {
		if given.InFolder && object.Template {
			unrendered(object.Line)
			continue
		}
		if earlier := p.world.Objects[object.Ref]; earlier != nil && (takesPart(earlier) || takesPart(object.Object)) {
			report("warning", object.Line, fmt.Sprintf("%s %s is also at %s, and only this one is planned: "+
				"give plan one environment at a time, as with `kustomize build DIR | decklog plan -f -`",
				object.KindName(), object.Ref, p.given[object.Ref].position))
		}
		p.world.Objects[object.Ref] = object.Object
		p.given[object.Ref] = &givenObject{position: fmt.Sprintf("%s:%d", given.Name, object.Line), indirect: object.Indirect}
	}
	for _, object := range file.Unsupported {
		p.addUnsupported(object.Kind, object.Namespace, object.Name)
	}
	for _, namespace := range file.Namespaces {
		p.world.Namespaces[namespace.Name], p.givenNamespaces[namespace.Name] = namespace, true
	}
	return nil
}

// takesPart reports whether an object is a source, a copy or pulls, in any dialect.
func takesPart(object *plan.Object) bool {
	all := policy.AllDialects()
	return object.IsSource(all) || object.Claims(all) != nil || object.LeftByMittwald(all)
}

// layOver makes an object from a file what it would be once applied to the live one.
func (p *preview) layOver(given, live *plan.Object) {
	if p.given[given.Ref].indirect {
		given.Type, given.Data = live.Type, live.Data
		given.Labels, given.Annotations = labels.Merge(live.Labels, given.Labels), labels.Merge(live.Annotations, given.Annotations)
	}
	given.UID, given.Manager, given.Requested = live.UID, live.Manager, live.Requested
}

// assumeKeys gives the Secrets whose keys are not known the ones that they choose for their copies.
func (p *preview) assumeKeys() {
	for ref, given := range p.given {
		object := p.world.Objects[ref]
		if asked, _ := p.rules.Dialects.Parse(object.Annotations); asked != nil && given.indirect && object.Data == nil {
			object.Data = map[string]string{}
			for _, key := range asked.Keys {
				object.Data[key.From] = ""
			}
		}
	}
}

// assumeNamespaces adds those that the files take for granted.
func (p *preview) assumeNamespaces() {
	for ref, object := range p.world.Objects {
		names := []string{ref.Namespace}
		if asked, _ := p.rules.Dialects.Parse(object.Annotations); asked != nil {
			names = append(names, asked.Literals()...)
		}
		for _, name := range names {
			if !p.givenNamespaces[name] {
				p.world.Namespaces[name] = policy.Namespace{Name: name, Labels: map[string]string{"kubernetes.io/metadata.name": name}}
			}
		}
	}
}
