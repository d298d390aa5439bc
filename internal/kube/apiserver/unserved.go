package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/text/suggest"
)

// checkCouldBeServed fails if no server would serve a kind that has no definition.
func (s *Server) checkCouldBeServed(gvk schema.GroupVersionKind) error {
	// A CRD's group must have a dot.
	closed := !strings.Contains(gvk.Group, ".") || slices.Contains(kinds.BuiltInGroups, gvk.Group) || gvk.Group == v1alpha1.GroupName

	if meant := s.groupMeant(gvk); meant != "" && !closed {
		return fmt.Errorf("no group %q is known to have a %s; did you mean %q?", gvk.Group, gvk.Kind, meant)
	}
	var siblings []string
	var elsewhere *schema.GroupKind
	for _, kind := range s.knownKinds() {
		if kind.Group == gvk.Group {
			siblings = append(siblings, kind.Kind)
		} else if kind.Kind == gvk.Kind && elsewhere == nil {
			elsewhere = &kind
		}
	}
	// A group of which only some CRDs are at hand may well have kinds as close as TCPRoute and TLSRoute.
	if !closed && suggest.Slip(gvk.Kind, siblings) == "" {
		return nil
	}
	if gvk.Kind == "PodSecurityPolicy" {
		return errors.New("PodSecurityPolicy was removed in Kubernetes 1.25; use Pod Security Admission or a Policy")
	}
	if closed && elsewhere != nil {
		if d, _ := s.definition(*elsewhere); d != nil {
			return notServed(gvk, d)
		}
	}
	if nearest, near := suggest.Nearest(gvk.Kind, siblings); near {
		return fmt.Errorf("%s has no kind %q; did you mean %q?", gvk.GroupVersion(), gvk.Kind, nearest)
	}
	return fmt.Errorf("%s has no kind %q; correct apiVersion or kind (kubectl api-resources lists them)", gvk.GroupVersion(), gvk.Kind)
}

// groupMeant returns the group that a kind's is a slip for, or "". Those of a user's CRDs do not count: an operator may
// well serve one kind in two groups that are as close.
func (s *Server) groupMeant(gvk schema.GroupVersionKind) string {
	for _, kind := range slices.AppendSeq(slices.AppendSeq(embeddedKinds(), maps.Keys(builtIn())), maps.Keys(s.assumed)) {
		if kind.Kind == gvk.Kind && kind.Group != gvk.Group && levenshtein.ComputeDistance(kind.Group, gvk.Group) <= 2 {
			return kind.Group
		}
	}
	return ""
}

func notServed(gvk schema.GroupVersionKind, d *definition) error {
	if len(d.versions) == 0 {
		return fmt.Errorf("the CRD of %s serves no version; set served: true on one", d.kind)
	}
	return fmt.Errorf("%s is not served as %s; use apiVersion: %s",
		gvk.Kind, gvk.GroupVersion(), d.kind.WithVersion(d.versions[0]).GroupVersion())
}

// knownKinds lists, in order, the kinds that are known without asking a cluster.
func (s *Server) knownKinds() []schema.GroupKind {
	known := slices.AppendSeq(embeddedKinds(), maps.Keys(builtIn()))
	known = slices.AppendSeq(append(known, s.kinds...), maps.Keys(s.given()))
	slices.SortFunc(known, compareKinds)
	return slices.Compact(known)
}

func compareKinds(a, b schema.GroupKind) int {
	return cmp.Or(strings.Compare(a.Group, b.Group), strings.Compare(a.Kind, b.Kind))
}
