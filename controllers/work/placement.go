package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/capacity/room"
	"github.com/usher-k8s/usher/internal/kube/commit"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/multicluster/member"
	rules "github.com/usher-k8s/usher/internal/multicluster/work"
)

// +kubebuilder:rbac:roleName=usher-member-clusters,groups=usher.dev,resources=gpuclasses,verbs=list;watch
// +kubebuilder:rbac:roleName=usher-member-clusters,groups=resource.k8s.io,resources=deviceclasses,verbs=list;watch

// promiseTime is how long a Work's pods may take to show in its member's free devices.
const promiseTime = time.Minute

// placer gives out the members' room, to one Work at a time.
type placer struct {
	fleet *fleet

	mu sync.Mutex
	// promises are by cluster. Each is what was left there after a Work had been placed.
	promises map[string][]promise
}

type promise struct {
	work       types.UID
	generation int64
	left       room.Room
	until      time.Time
}

// observe drops the promises that a member's count has come to show.
func (pl *placer) observe(cluster *v1alpha1.MemberCluster) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if promises := pl.promises[cluster.Name]; len(promises) > 0 {
		free := room.Of(cluster)
		pl.promises[cluster.Name] = slices.DeleteFunc(promises, func(p promise) bool { return free.IsWithin(p.left) })
	}
}

// release drops the promise to a Work that is being deleted.
func (pl *placer) release(w *v1alpha1.Work, cluster string) {
	pl.mu.Lock()
	defer pl.mu.Unlock()
	if promises := pl.promises[cluster]; len(promises) > 0 {
		pl.promises[cluster] = slices.DeleteFunc(promises, func(p promise) bool { return p.work == w.UID })
	}
}

// choose returns the cluster that has most room left after a Work, or else why each has too little. The
// caller holds the lock from before it read the clusters, or a promise could go that they do not show yet.
func (pl *placer) choose(w *v1alpha1.Work, need room.Need, clusters []*v1alpha1.MemberCluster, load map[string]int) (chosen string, obstacles []string) {
	for name, promises := range pl.promises {
		pl.promises[name] = slices.DeleteFunc(promises, func(p promise) bool { return time.Now().After(p.until) })
		if len(pl.promises[name]) == 0 {
			delete(pl.promises, name)
		}
	}
	// A pass may have a copy of the Work from before its choice was stored.
	for _, cluster := range clusters {
		if slices.ContainsFunc(pl.promises[cluster.Name], func(p promise) bool { return p.work == w.UID && p.generation == w.Generation }) {
			return cluster.Name, nil
		}
	}
	var best room.Room
	for _, cluster := range clusters {
		free := room.Of(cluster)
		for _, p := range pl.promises[cluster.Name] {
			free = free.AtMost(p.left)
		}
		left, err := need.Take(free)
		switch {
		case err != nil:
			if _, without := need.Take(room.Of(cluster)); without == nil {
				err = errors.New("holds its room for Works that were placed in the last minute")
			}
			obstacles = append(obstacles, fmt.Sprintf("%s %v", cluster.Name, err))
		case chosen == "" || cmp.Or(cmp.Compare(left.Free(), best.Free()),
			cmp.Compare(load[chosen]+len(pl.promises[chosen]), load[cluster.Name]+len(pl.promises[cluster.Name]))) > 0:
			chosen, best = cluster.Name, left
		}
	}
	if chosen != "" {
		pl.promises[chosen] = append(pl.promises[chosen], promise{w.UID, w.Generation, best, time.Now().Add(promiseTime)})
	}
	return chosen, obstacles
}

// place stores a Work's cluster, which starts the pass that applies it, or else returns why it has none.
func (p *pass) place(ctx context.Context, namespace *corev1.Namespace) (finding, error) {
	if obstacle := p.writeObstacle(); obstacle != (finding{}) {
		return obstacle, nil
	}
	var classes v1alpha1.GPUClassList
	if err := p.client.List(ctx, &classes); err != nil {
		return finding{}, fmt.Errorf("listing GPUClasses: %w", err)
	}
	var deviceClasses resourcev1.DeviceClassList
	if err := p.client.List(ctx, &deviceClasses); err != nil && !meta.IsNoMatchError(err) {
		return finding{}, fmt.Errorf("listing DeviceClasses: %w", err)
	}
	need := room.NeedOf(ctx, p.manifests, classes.Items, deviceClasses.Items...)
	chosen, obstacle, err := p.chooseCluster(ctx, namespace, need)
	if err != nil || chosen == "" {
		p.retry(promiseTime / 4)
		return finding{v1alpha1.ReasonNotPlaced, obstacle}, err
	}
	p.work.Status.Cluster = chosen
	if err := commit.Status(ctx, p.client, p.work); err != nil {
		return finding{}, err
	}
	p.events.Eventf(p.work, nil, corev1.EventTypeNormal, "Placed", "Place", "placed on MemberCluster %s", chosen)
	return finding{}, commit.ErrStale
}

func (p *pass) chooseCluster(ctx context.Context, namespace *corev1.Namespace, need room.Need) (chosen, obstacle string, _ error) {
	p.placer.mu.Lock()
	defer p.placer.mu.Unlock()
	var clusters v1alpha1.MemberClusterList
	if err := p.client.List(ctx, &clusters); err != nil {
		return "", "", fmt.Errorf("listing MemberClusters: %w", err)
	}
	slices.SortFunc(clusters.Items, func(a, b v1alpha1.MemberCluster) int { return cmp.Compare(a.Name, b.Name) })
	candidates, errs := rules.Candidates(p.work, clusters.Items, namespace)
	if len(errs) > 0 {
		return "", strings.Join(fieldpath.Describe(errs), "\n"), nil
	}
	var usable []*v1alpha1.MemberCluster
	var obstacles []string
	load := map[string]int{}
	for _, cluster := range candidates {
		// Ready would not do: another tenant's missing right makes that false.
		switch connection := p.placer.fleet.link(cluster.Name).connection; {
		case connection == nil:
			obstacles = append(obstacles, cluster.Name+" is not ready")
		case connection.Lacks(member.Impersonate(rules.User(p.work.Namespace))):
			obstacles = append(obstacles, cluster.Name+" does not let Usher act for this namespace")
		default:
			usable, load[cluster.Name] = append(usable, cluster), len(p.works(ctx, client.MatchingFields{byCluster: cluster.Name}))
		}
	}
	chosen, shortages := p.placer.choose(p.work, need, usable, load)
	return chosen, strings.Join(append(shortages, obstacles...), "; "), nil
}
