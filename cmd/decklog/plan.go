package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/decklog/decklog/internal/cli/render"
	"github.com/decklog/decklog/replicator"
)

const maxManifestBytes = 32 << 20

type planFlags struct {
	replication       replicationFlags
	paths             []string
	namespace, output string
	offline           bool
}

func (a *app) planCommand() *cobra.Command {
	var f planFlags
	command := &cobra.Command{
		Use:     "plan [-f FILE]",
		GroupID: groupAdmin,
		Short:   "Show what the replicator would create, change, adopt, delete or refuse",
		Long: `Plans for the live cluster, or with -f for manifests as if they had been applied
to it. Give it the replicator's flags. It writes nothing, needs no NATS and
prints no value. The exit status is 1 if a file or an annotation has an error.`,
		Example: `  decklog plan --source-namespaces '*' --kubed-cluster-name unicorn
  helm template ./chart | decklog plan -f -`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			findings, err := a.preview(command, &f)
			if err != nil {
				return err
			}
			if err := printFindings(a.stdout, f.output, findings); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(finding replicator.Finding) bool { return finding.Action == "error" }) {
				return errors.New("the plan has errors: correct them as shown")
			}
			return nil
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&f.paths, "file", "f", nil, "YAML or JSON `file`, a tree of them, or - for standard input; may be repeated")
	flags.StringVarP(&f.namespace, "namespace", "n", "",
		"namespace for manifests that name none (default the context's); without -f, show only its sources and pulls")
	flags.StringVarP(&f.output, "output", "o", "text", "text, json or yaml")
	flags.BoolVar(&f.offline, "offline", false, "plan the files alone, without reading the cluster")
	f.replication.addRuleFlags(flags)
	return command
}

func (a *app) preview(command *cobra.Command, f *planFlags) ([]replicator.Finding, error) {
	if err := checkListFormat(f.output); err != nil {
		return nil, err
	}
	if f.offline && f.paths == nil {
		return nil, usagef("--offline plans files: give some with -f")
	}
	config, err := f.replication.config(a.log)
	if err != nil {
		return nil, err
	}
	contextNamespace, _, _ := a.kubeLoader().Namespace()
	files, err := a.readManifests(f.paths, cmp.Or(f.namespace, contextNamespace, "default"))
	if err != nil {
		return nil, err
	}
	if _, err := a.kubeLoader().ClientConfig(); files != nil && !f.offline && clientcmd.IsEmptyConfig(err) {
		fmt.Fprintln(a.stderr, "No cluster is configured, so only the namespaces that the files hold or name are known.")
	} else if !f.offline {
		if config.Kube, err = a.kubeConfig(); err != nil {
			return nil, err
		}
	}
	findings, err := replicator.Preview(command.Context(), config, files)
	if errors.Is(err, replicator.ErrClusterUnreadable) && files != nil {
		fmt.Fprintf(a.stderr, "Planning the files alone, as with --offline: %s\n", render.Safe(err.Error()))
		config.Kube = nil
		return replicator.Preview(command.Context(), config, files)
	}
	if files == nil && f.namespace != "" {
		findings = slices.DeleteFunc(findings, func(finding replicator.Finding) bool {
			pulls := finding.Pull && strings.HasPrefix(finding.Target, f.namespace+"/")
			return finding.Source != "" && !strings.HasPrefix(finding.Source, f.namespace+"/") && !pulls
		})
	}
	return findings, err
}

func (a *app) readManifests(paths []string, namespace string) ([]replicator.Manifests, error) {
	var files []replicator.Manifests
	for _, given := range paths {
		found := []replicator.Manifests{{Name: given}}
		if info, err := os.Stat(given); err == nil && info.IsDir() && given != "-" {
			if found, err = a.manifestsIn(given); err != nil {
				return nil, err
			}
		}
		for _, file := range found {
			var err error
			if file.Content, err = a.readManifest(file.Name); err != nil && file.LeftOut == "" {
				return nil, fmt.Errorf("%w; check what -f names", err)
			}
			file.Namespace = namespace
			files = append(files, file)
		}
	}
	return files, nil
}

var (
	manifestExtensions = []string{".yaml", ".yml", ".json"}
	// templateExtensions are those of the files from which manifests are commonly made.
	templateExtensions = []string{".tpl", ".tmpl", ".gotmpl", ".j2", ".jsonnet", ".libsonnet", ".cue", ".tf"}
)

// manifestsIn lists the manifests and templates of a tree, without their content. It says which it cannot read.
func (a *app) manifestsIn(root string) (files []replicator.Manifests, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(relative string, entry fs.DirEntry, err error) error {
		file := replicator.Manifests{Name: filepath.Join(root, relative), InFolder: true}
		folder := path.Dir(relative)
		hidden := folder != "." && strings.Contains("/"+folder, "/.")
		switch {
		case err != nil && !hidden && (relative == "." || !strings.HasPrefix(path.Base(relative), ".")):
			return fmt.Errorf("%s: %w", root, err)
		case err != nil || entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		extension := strings.ToLower(path.Ext(relative))
		isTemplate := slices.Contains(templateExtensions, extension)
		if isTemplate {
			file.LeftOut = "it is a template: render it, and give plan the result"
		} else if hidden {
			file.LeftOut = "it is in a hidden folder: give that with -f too"
		}
		switch info, err := os.Stat(file.Name); {
		case err == nil && info.IsDir() && !hidden:
			fmt.Fprintf(a.stderr, "%s links to a folder, which is not read: give it with -f too.\n", render.Safe(file.Name))
		case !isTemplate && !slices.Contains(manifestExtensions, extension):
		case err == nil && info.Mode().IsRegular() && info.Size() <= maxManifestBytes:
			files = append(files, file)
		case file.LeftOut == "":
			fmt.Fprintf(a.stderr, "%s is not read, since it is no plain file of up to %d MiB.\n", render.Safe(file.Name), maxManifestBytes>>20)
		}
		return nil
	})
	if err == nil && files == nil {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file: give -f the folder that does", root)
	}
	return files, err
}

func (a *app) readManifest(name string) ([]byte, error) {
	var input io.Reader = a.stdin
	if name != "-" {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input = file
	}
	content, err := io.ReadAll(io.LimitReader(input, maxManifestBytes+1))
	if len(content) > maxManifestBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB: split it", name, maxManifestBytes>>20)
	}
	return content, err
}

func printFindings(out io.Writer, format string, findings []replicator.Finding) error {
	if format == "text" {
		_, err := io.WriteString(out, describeFindings(findings))
		return err
	}
	return printList(out, format, findings)
}

func checkListFormat(format string) error {
	if !slices.Contains([]string{"text", "json", "yaml"}, format) {
		return usagef("-o takes text, json or yaml, not %q", format)
	}
	return nil
}

// printList writes items as one JSON or YAML list, also if there are none.
func printList[T any](out io.Writer, format string, items []T) error {
	encoded, err := json.MarshalIndent(append([]T{}, items...), "", "  ")
	if encoded = append(encoded, '\n'); err == nil && format == "yaml" {
		encoded, err = yaml.JSONToYAML(encoded)
	}
	if err == nil {
		_, err = out.Write(encoded)
	}
	return err
}

func describeFindings(findings []replicator.Finding) string {
	var text strings.Builder
	counts, heading := map[string]int{}, ""
	for _, finding := range findings {
		if counts[finding.Action]++; finding.Action == "keep" {
			continue
		}
		if finding.Source == "" {
			fmt.Fprintf(&text, "%s: %s: %s\n", render.Safe(finding.Position), finding.Action, render.Safe(finding.Message))
			continue
		}
		if source := finding.Kind + " " + finding.Source; source != heading {
			heading = source
			fmt.Fprintln(&text, render.Safe(source))
		}
		place := finding.Target
		if finding.Context != "" {
			place = strings.TrimSpace(place + " in context " + finding.Context)
		}
		if finding.Pull {
			place += " (pulls)"
		}
		if place != "" && finding.Message != "" {
			place += ": "
		}
		fmt.Fprintf(&text, "  %-8s  %s\n", finding.Action, render.Safe(place+finding.Message))
	}
	fmt.Fprintf(&text, "%d to create, %d to change, %d to adopt, %d to delete, %d refused, %d in conflict, %d in sync.\n",
		counts["create"], counts["update"]+counts["replace"]+counts["release"],
		counts["adopt"], counts["delete"], counts["refuse"], counts["conflict"], counts["keep"])
	return text.String()
}
