package policy

import (
	"slices"
	"strings"
	"testing"
)

func someNamespaces() []Namespace {
	return []Namespace{
		{Name: "dev", Labels: map[string]string{"tls": "dev", "tier": "web"}},
		{Name: "dev2", Labels: map[string]string{"tls": "dev2"}},
		{Name: "team-a"},
		{Name: "team-ext", Labels: map[string]string{"tier": "web"}},
		{Name: "repay", Annotations: map[string]string{"tls": "pay"}},
	}
}

// annotate takes keys and values in turn.
func annotate(pairs ...string) map[string]string {
	annotations := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		annotations[pair[0]] = pair[1]
	}
	return annotations
}

func TestSelection(t *testing.T) {
	const all = "dev dev2 team-a team-ext repay"
	for _, test := range []struct {
		annotations []string
		want, hint  string
	}{
		{[]string{ReplicateTo, " dev,\r\n\tdev2\u00a0,"}, "dev dev2", ""},
		{[]string{ReplicateTo, "!team-ext team-*"}, "team-a", ""},
		{[]string{ReplicateTo, "dev[!3]"}, "dev2", ""},
		{[]string{ReplicateTo, "*"}, all, ""},
		{[]string{ReplicateTo, ""}, "", ""},
		{[]string{ReplicateTo, "pay"}, "", "no other namespace matches"},
		{[]string{ReplicateTo, "!dev"}, "", `put "*" first`},
		{[]string{ReplicateToMatching, ""}, "", ""},
		{[]string{ReplicateToMatching, "tls=dev2; ;tier=web,tls;"}, "dev dev2", ""},
		{[]string{ReplicateToMatching, "tier=web", ReplicateTo, "dev2,!team-ext"}, "dev dev2", ""},
		{[]string{KubedSync, ""}, all, ""},
		{[]string{KubedSync, "true"}, all, ""},
		{[]string{KubedSync, "True"}, "", `exactly "true"`},
		{[]string{KubedSync, "tls in (dev,dev2)"}, "dev dev2", ""},
		{[]string{KubedSync, "tls=dev,tls==dev2"}, "dev dev2", ""},
		{[]string{KubedSync, "tls=dev,tls=dev2,tier=web"}, "dev", ""},
		{[]string{KubedSync, "tls=dev,tier"}, "dev", ""},
		{[]string{KubedSync, "tls = dev, dev2"}, "", `"tls in (dev,dev2)"`},
		{[]string{KubedSync, "dev,dev2"}, "", ReplicateTo},
		{[]string{KubedSync, "tls=pay"}, "", "annotation of repay"},
		{[]string{KubedContexts, "far"}, "", ""},
	} {
		policy, err := Dialects{}.Parse(annotate(test.annotations...))
		if err != nil {
			t.Errorf("%q: %v", test.annotations, err)
			continue
		}
		var selected []string
		for _, namespace := range someNamespaces() {
			if policy.Selects(namespace) {
				selected = append(selected, namespace.Name)
			}
		}
		hints := strings.Join(policy.Hints(someNamespaces()), "\n")
		if got := strings.Join(selected, " "); got != test.want || !strings.Contains(hints, test.hint) || test.hint == "" && hints != "" {
			t.Errorf("%q selects %q and hints %q; want %q and %q", test.annotations, got, hints, test.want, test.hint)
		}
	}
}

func TestMistakesGetRemedies(t *testing.T) {
	for _, test := range []struct{ key, value, remedy string }{
		{ReplicateTo, "team-.*", "not a regular expression"},
		{ReplicateTo, "tls=dev", ReplicateToMatching},
		{ReplicateTo, "[dev, dev2]", "plain list"},
		{ReplicateTo, "[dev]", "plain list"},
		{ReplicateTo, "Dev", "lower-case"},
		{ReplicateTo, "dev;dev2", "commas"},
		{ReplicateTo, "*, ! dev", "right after"},
		{ReplicateTo, strings.Repeat("a,", maxAnnotation), "64 KiB"},
		{ReplicateToMatching, "tls: dev", "tls=dev"},
		{KubedSync, "tls=dev;tls=dev2", "tls in (dev,dev2)"},
		{ReplicateKeys, " ", "names no key"},
		{ReplicateKeys, "a=c,b=c", "rename one"},
		{ReplicateKeys, "a=", "not a key"},
		{ReplicateAs, "My_Secret", "lower-case"},
		{DeletionPolicy, "keep", "Delete or Retain"},
		{ReplicateKeys + "s", "a", "no such annotation"},
	} {
		_, err := Dialects{}.Parse(annotate(ReplicateTo, "dev", test.key, test.value))
		if err == nil || !strings.Contains(err.Error(), test.key) || !strings.Contains(err.Error(), test.remedy) {
			t.Errorf("%s: %.40q gave %v; want %q", test.key, test.value, err, test.remedy)
		}
	}
}

func TestRefusal(t *testing.T) {
	protected, _ := ParseGlobs("kube-*")
	named, _ := ParseGlobs("plat*")
	accepting := func(name, globs string) Namespace {
		return Namespace{Name: name, Annotations: annotate(AcceptFrom, globs)}
	}
	for i, test := range []struct {
		rules   Rules
		to      Namespace
		allowed bool
	}{
		{Rules{}, Namespace{Name: "dev"}, true},
		{Rules{}, accepting("dev", ""), false},
		{Rules{}, accepting("dev", "*, !platform"), false},
		{Rules{}, Namespace{Name: "kube-system"}, false},
		{Rules{}, accepting("kube-system", "platform"), true},
		{Rules{}, Namespace{Name: "platform", Remote: true}, false},
		{Rules{Sources: &named}, Namespace{Name: "kube-system"}, true},
		{Rules{Sources: &named}, Namespace{Name: "dev", Remote: true}, true},
		{Rules{Sources: &named}, accepting("kube-system", "other"), false},
		{Rules{Sources: &named, RequireConsent: true}, Namespace{Name: "dev"}, false},
		{Rules{RequireConsent: true}, accepting("dev", "plat*"), true},
	} {
		test.rules.Protected = protected
		if refusal, err := test.rules.Refusal("platform", test.to); err != nil || (refusal == "") != test.allowed {
			t.Errorf("row %d: refusal %q, error %v", i, refusal, err)
		}
	}
}
