package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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
		names, inFolder := []string{given}, false
		if info, err := os.Stat(given); err == nil && info.IsDir() && given != "-" {
			if names, err = a.manifestsIn(given); err != nil {
				return nil, err
			}
			inFolder = true
		}
		for _, name := range names {
			content, err := a.readManifest(name)
			if err != nil {
				return nil, fmt.Errorf("%w; check what -f names", err)
			}
			files = append(files, replicator.Manifests{Name: name, Content: content, Namespace: namespace, InFolder: inFolder})
		}
	}
	return files, nil
}

// manifestsIn lists the YAML and JSON files of a tree, less hidden folders such as .git. It says what else it leaves out.
func (a *app) manifestsIn(root string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(root), ".", func(relative string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, relative)
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", root, err)
		case entry.IsDir() && relative != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.IsDir():
			return nil
		}
		isManifest := slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
		switch info, err := os.Stat(path); {
		case err == nil && info.IsDir():
			fmt.Fprintf(a.stderr, "%s links to a folder, which is not read: give it with -f too.\n", render.Safe(path))
		case !isManifest:
		case err != nil || !info.Mode().IsRegular() || info.Size() > maxManifestBytes:
			fmt.Fprintf(a.stderr, "%s is not read, since it is no plain file of up to %d MiB.\n", render.Safe(path), maxManifestBytes>>20)
		default:
			names = append(names, path)
		}
		return nil
	})
	if err == nil && names == nil {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file: give -f the folder that does", root)
	}
	return names, err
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
			fmt.Fprintln(&text, source)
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
