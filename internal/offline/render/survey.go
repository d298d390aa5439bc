package render

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/offline/manifest"
)

// root is a part that was read by itself.
type root struct {
	part  *manifest.Part
	nodes []*node

	// The rest is set by each survey.
	// tree has its nodes and all below them, each after its parent.
	tree []*node
	// usage is that of tree. A root that another one's deployments use is not accepted.
	usage    usage
	accepted bool
	target   manifest.Target
}

// node is an object that asks for a deployment.
type node struct {
	// shown is the object that gets the findings. It is the deployed copy of one that deploys itself.
	object, shown *manifest.Object
	deployer      Deployer
	role          Role
	root          *root
	parent        *node

	// deployment, env and children are those of the last attempt.
	deployment *Deployment
	env        *Environment
	children   []*node
	attempts   int
	// outdated is set if object has changed since.
	outdated bool

	// The rest is set by each survey. home is the Target of the object, and target that of its deployment.
	ref           Ref
	home, target  manifest.Target
	deploysItself bool
}

func (n *node) depth() int {
	if n == nil {
		return 0
	}
	return 1 + n.parent.depth()
}

func (n *node) top() *node {
	for n != nil && n.parent != nil {
		n = n.parent
	}
	return n
}

// usage has the real paths of the Used, the Folders and the Meant of some deployments.
type usage struct{ used, folders, meant sets.Set[string] }

func newUsage() usage { return usage{sets.New[string](), sets.New[string](), sets.New[string]()} }

func (u usage) add(nodes []*node) {
	for _, n := range nodes {
		if n.deployment == nil {
			continue
		}
		for _, p := range n.deployment.Used {
			u.used.Insert(p.Real)
		}
		for _, p := range n.deployment.Meant {
			u.meant.Insert(p.Real)
		}
		for _, p := range n.deployment.Folders {
			u.folders.Insert(p.Real)
		}
	}
}

// covers reports whether a part is judged through a deployment. A folder that the user named is not, if it is
// only the base of one, whose patches might hide what is wrong with it.
func (u usage) covers(p *manifest.Part) bool {
	if len(u.meant) > 0 && !p.Named && p.Real != "" && slices.ContainsFunc(append(ancestors(p.Path), p.Path), func(folder manifest.Path) bool { return u.meant.Has(folder.Real) }) {
		return true
	}
	return u.folders.Has(p.Real) || u.used.Has(p.Real) && (!p.Named || p.IsFile())
}

// survey is what has been deployed so far, and where.
type survey struct {
	*reading
	usage
	accepted []*root
	// due are the nodes to deploy next.
	due []*node
	// objects has all objects of the accepted roots, and declared the Refs of each cluster's nodes.
	objects  map[Ref][]member
	declared map[string]sets.Set[Ref]
	lists    lists
	// leftOut are the files in a deployed folder that ask for a deployment, and that nothing applies.
	leftOut []*hintFile
}

func (r *reading) takeSurvey() *survey {
	s := &survey{reading: r, usage: newUsage(), objects: map[Ref][]member{}, declared: map[string]sets.Set[Ref]{}}
	s.lists.apiVersions = sync.OnceValue(s.findAPIVersions)
	var roots []*root
	for _, part := range r.reader.Parts {
		if top := r.roots[part]; top != nil {
			roots = append(roots, top)
		}
	}
	if !slices.ContainsFunc(roots, func(top *root) bool { return len(top.nodes) > 0 }) {
		for _, top := range roots {
			top.accepted = true
		}
		return s
	}
	if r.context == nil {
		r.context = map[Ref][]member{}
		r.index(r.context, r.Context, nil, "")
	}
	s.accept(roots)
	s.placeRoots()
	for _, top := range s.accepted {
		top.tree = nil
		s.place(top.nodes, top.target, map[placedRef][]*node{})
		if !s.covers(top.part) {
			top.part.Input().SetTarget(top.target)
			s.index(s.objects, top.part.Input().Entries, nil, top.target.Cluster)
		}
	}
	s.leftOut = s.findLeftOut()
	s.findDue()
	return s
}

// accept picks the roots that no other one deploys. One that deploys another uses more than that one does.
func (s *survey) accept(roots []*root) {
	for _, top := range roots {
		if len(top.nodes) > 0 {
			top.usage = newUsage()
			top.usage.add(descendants(top.nodes))
		}
	}
	for _, top := range slices.SortedStableFunc(slices.Values(roots), func(a, b *root) int { return cmp.Compare(len(b.usage.used), len(a.usage.used)) }) {
		if top.accepted = !s.covers(top.part); top.accepted {
			s.add(descendants(top.nodes))
		}
	}
	s.accepted = slices.DeleteFunc(roots, func(top *root) bool { return !top.accepted })
}

// count is that of the objects that ask for a deployment.
func (s *survey) count() (nodes int) {
	for _, top := range s.accepted {
		nodes += len(top.tree)
	}
	return nodes
}

func descendants(nodes []*node) (all []*node) {
	for _, n := range nodes {
		all = append(append(all, n), descendants(n.children)...)
	}
	return all
}

// placedRef names an object in a cluster.
type placedRef struct {
	cluster string
	Ref
}

// place gives nodes their targets, and adds them and what they deploy to the survey. An object that seen has
// already is followed only if it differs.
func (s *survey) place(nodes []*node, home manifest.Target, seen map[placedRef][]*node) {
	for _, n := range nodes {
		n.home, n.ref, n.deploysItself = home, s.refOf(n.object, home), false
		key := placedRef{home.Cluster, n.ref}
		if slices.ContainsFunc(seen[key], n.repeats) {
			continue
		}
		seen[key], n.root.tree = append(seen[key], n), append(n.root.tree, n)
		if s.declared[home.Cluster] == nil {
			s.declared[home.Cluster] = sets.New[Ref]()
		}
		s.declared[home.Cluster].Insert(n.ref)
		if n.deployment != nil {
			n.target = n.newTarget()
			n.deployment.SetTarget(n.target)
			s.index(s.objects, n.deployment.Entries, n, n.target.Cluster)
			s.place(n.children, n.target, seen)
		}
	}
}

// repeats reports whether n is another copy of an earlier node. A root that deploys itself, as Flux's own
// Kustomization does, ends up as the version that it deploys.
func (n *node) repeats(earlier *node) bool {
	if earlier == n.top() {
		if earlier.shown, earlier.deploysItself = n.object, true; !same(earlier.object, n.object) && earlier.attempts <= maxAttempts {
			copied := *n.object
			earlier.object, earlier.outdated = &copied, true
		}
		return true
	}
	return same(earlier.object, n.object)
}

// findDue passes over what is below a node that is due, since that is about to be replaced.
func (s *survey) findDue() {
	waiting := map[*node]bool{}
	for _, top := range s.accepted {
		for _, n := range top.tree {
			switch {
			case waiting[n.parent]:
				waiting[n] = true
			case n.deployment == nil || n.outdated || n.env.hasChanged(s):
				waiting[n], s.due = true, append(s.due, n)
			}
		}
	}
}

func (s *survey) findLeftOut() (files []*hintFile) {
	for _, f := range s.hints.files {
		if s.reader.IsUnused(f.part) && !s.used.Has(f.file.Real) && s.isInDeployedFolder(f.file) {
			files = append(files, f)
		}
	}
	return files
}

func (s *survey) isInDeployedFolder(p manifest.Path) bool {
	for ; p.Parent().Real != p.Real; p = p.Parent() {
		if s.folders.Has(p.Real) {
			return true
		}
	}
	return false
}

// leftOutBy returns the file whose object would deploy a part, if that file has been taken out of its kustomization.
// That is how an application is switched off, and alone its folder lacks the namespace and the variables.
func (s *survey) leftOutBy(p *manifest.Part) *hintFile {
	for _, f := range s.leftOut {
		if !p.Named && p != f.part && f.leadsTo(p.Path) && s.isInDeployedFolder(p.Path) {
			return f
		}
	}
	return nil
}
