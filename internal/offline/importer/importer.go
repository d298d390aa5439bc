// Package importer turns the policies of other engines into Policies. A policy keeps its meaning,
// or is left out whole.
package importer

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/kube/parallel"
	"github.com/usher-k8s/usher/internal/offline/importer/gatekeeper"
	"github.com/usher-k8s/usher/internal/offline/importer/kyverno"
	"github.com/usher-k8s/usher/internal/offline/importer/native"
	"github.com/usher-k8s/usher/internal/offline/importer/source"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/report"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Imported is what became of one policy.
type Imported struct {
	*source.Conversion
	// File is a name, without an extension, that no other policy of the run has.
	File string
	// YAML has the Policies, and Suite their tests if there are any.
	YAML, Suite []byte
	Tests       int
}

// Result is what became of an Input.
type Result struct {
	// Policies are in the order of the input. Those that are left out have an Err.
	Policies []*Imported
	// Notes hold for the whole run.
	Notes []string
}

// importer holds what all policies of a run share.
type importer struct {
	*Input
	settings review.Settings
}

// Import converts every policy of the input. It fails only if ctx ends.
func Import(ctx context.Context, input *Input, settings review.Settings) (*Result, error) {
	catalog, config := source.NewCatalog(input.Objects), kyverno.ReadConfig(input.Objects)
	conversions := slices.Concat(native.Convert(input.Objects), kyverno.Convert(input.Objects, catalog, config), gatekeeper.Convert(input.Objects, catalog))
	position := map[*manifest.Object]int{}
	for i, o := range input.Objects {
		position[o] = i
	}
	slices.SortStableFunc(conversions, func(a, b *source.Conversion) int { return position[a.From] - position[b.From] })

	im, result := &importer{input, settings}, &Result{Policies: giveNames(conversions)}
	parallel.ForEach(ctx, len(conversions), func(i int) {
		if p := result.Policies[i]; p.Err == nil {
			if err := im.finish(ctx, p); err != nil {
				*p = Imported{Conversion: source.LeftOut(p.From, "%w", err)}
			}
		}
	})
	result.Notes = append(slices.Clip(input.Notes), im.differences(result.Kept(), config)...)
	return result, ctx.Err()
}

// giveNames makes the names of Policies and of files unique. Other engines have a name space for each kind.
func giveNames(conversions []*source.Conversion) (all []*Imported) {
	names, files := map[string]bool{}, map[string]bool{}
	for _, c := range conversions {
		imported := &Imported{Conversion: c}
		for _, p := range c.Policies {
			name := source.Unique(p.Name, names)
			if name != p.Name {
				c.Note("it is named %s, since another Policy is named %s", name, p.Name)
			}
			p.Name = name
		}
		if len(c.Policies) > 0 {
			if problems := validation.IsDNS1123Subdomain(c.Policies[0].Name); len(problems) > 0 {
				imported.Conversion = source.LeftOut(c.From, "its name %q is not valid: %s", c.Policies[0].Name, problems[0])
			}
			name := c.Policies[0].Name
			if len(c.Policies) > 1 && strings.HasPrefix(name, c.From.Name) {
				name = c.From.Name
			}
			const maxFileName = 200
			imported.File = source.Unique(strings.ReplaceAll(name[:min(len(name), maxFileName)], ".", "-"), files)
		}
		all = append(all, imported)
	}
	return all
}

// finish holds the Policies to Usher's own admission, and to their source's tests.
func (im *importer) finish(ctx context.Context, imported *Imported) error {
	var documents []string
	for _, p := range imported.Policies {
		tidy(imported.Conversion, p)
		if err := im.refuseExempt(p); err != nil {
			return err
		}
		text, err := im.admit(ctx, imported.Conversion, p)
		if err != nil {
			return err
		}
		documents = append(documents, string(text))
	}
	imported.YAML = []byte(strings.Join(documents, "---\n"))
	if err := im.refuseUnsettled(ctx, imported); err != nil {
		return err
	}
	return im.convertTests(ctx, imported)
}

// differences says what no field of a Policy can change.
func (im *importer) differences(kept []*Imported, config kyverno.Config) (notes []string) {
	if len(kept) == 0 {
		return nil
	}
	notes = []string{
		"no Policy applies to built-in kinds in " + strings.Join(im.settings.Exemptions.AllNamespaces(), ", ") +
			", to Nodes, to Leases, or to an update of finalizers or owners alone",
		"a Policy also judges the scaling, resizing and debugging of what it matches, and unless its failurePolicy is Ignore, one that denies or mutates refuses requests while Usher is down",
	}
	if slices.ContainsFunc(kept, func(p *Imported) bool { return len(p.Policies[0].Spec.Mutations) > 0 }) {
		notes = append(notes, "mutations run in the order of their Policies' names until nothing changes, and one that keeps changing its own result refuses the request")
	}
	if slices.ContainsFunc(kept, func(p *Imported) bool { return kyverno.IsOwn(p.From.GroupKind().Group) }) {
		notes = append(notes, config.Notes()...)
	}
	return notes
}

// Kept returns the policies that are not left out.
func (r *Result) Kept() []*Imported {
	return slices.DeleteFunc(slices.Clone(r.Policies), func(p *Imported) bool { return p.Err != nil })
}

// Print writes the Policies as one stream of YAML.
func (r *Result) Print(w io.Writer) error {
	var documents []string
	for _, p := range r.Kept() {
		documents = append(documents, string(p.YAML))
	}
	_, err := io.WriteString(w, strings.Join(documents, "---\n"))
	return err
}

// Explain writes the notes, then what was left out and why, and a summary.
func (r *Result) Explain(w io.Writer, paint terminal.Painter) {
	say := func(color terminal.Color, label, text string) {
		fmt.Fprintln(w, paint.In(color, label), terminal.Printable(text))
	}
	var policies, tests int
	var notes []string
	noted := map[string][]*Imported{}
	for _, p := range r.Kept() {
		policies, tests = policies+len(p.Policies), tests+p.Tests
		for _, note := range p.Notes {
			if noted[note] = append(noted[note], p); len(noted[note]) == 1 {
				notes = append(notes, note)
			}
		}
	}
	for _, note := range notes {
		titles := []string{noted[note][0].title()}
		if len(noted[note]) > 1 {
			titles = nil
			for _, p := range noted[note] {
				titles = append(titles, p.File)
			}
		}
		say(terminal.Yellow, "note:", strings.Join(titles, ", ")+": "+note)
	}
	for _, note := range r.Notes {
		say(terminal.Yellow, "note:", note)
	}
	for _, p := range r.Policies {
		if p.Err != nil {
			say(terminal.Red, "left out:", p.title()+": "+p.Err.Error())
		}
	}
	fmt.Fprintf(w, "%d of %d imported, as %s", len(r.Kept()), len(r.Policies), terminal.Count(policies, "Policy object"))
	if tests > 0 {
		fmt.Fprintf(w, "; %s passed", terminal.Count(tests, "test"))
	}
	fmt.Fprintln(w)
}

func (p *Imported) title() string {
	if p.From.File == clusterFile {
		return nameOf(p.From)
	}
	return report.Position(p.From.Location) + ": " + nameOf(p.From)
}

func nameOf(o *manifest.Object) string {
	if o.Namespace != "" && (o.Kind == "Policy" || o.Kind == "PolicyException" || strings.HasPrefix(o.Kind, "Namespaced")) {
		return o.Kind + " " + o.Namespace + "/" + o.Name
	}
	return o.Kind + " " + o.Name
}
