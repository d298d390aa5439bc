// Package rewind notices that etcd was restored from a snapshot under a running process.
//
// Resource versions then go back, and a watch that resumes from a later one gets no error and no events.
// No cache can be trusted after that, so the process must start again.
package rewind

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/usher-k8s/usher/api/v1alpha1"
)

const (
	interval = 5 * time.Second
	timeout  = 10 * time.Second
)

// Detector is a manager's Runnable.
type Detector struct {
	// Cache has the Budgets. Live reads from the API server.
	Cache, Live client.Reader
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (Detector) NeedLeaderElection() bool { return false }

// Start returns an error once the cluster has an older version than one that it has had.
func (d Detector) Start(ctx context.Context) (rewound error) {
	var revision string
	_ = wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		revision, rewound = d.check(ctx, revision)
		return rewound != nil, nil
	})
	return rewound
}

// check returns etcd's revision, which a consistent list has as its version. After the restore of a recent
// snapshot that soon passes the last one seen, so each Budget is compared too: it changes with every charge.
func (d Detector) check(ctx context.Context, last string) (revision string, rewound error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	cached := &v1alpha1.BudgetList{}
	stored := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "BudgetList"}}
	if d.Cache.List(ctx, cached, client.UnsafeDisableDeepCopy) != nil || d.Live.List(ctx, stored) != nil {
		return last, nil // An API server that is away has not gone back.
	}
	seen := make(map[types.UID]string, len(cached.Items))
	for i := range cached.Items {
		seen[cached.Items[i].UID] = cached.Items[i].ResourceVersion
	}
	rewound = wentBack(last, stored.ResourceVersion)
	for i := 0; rewound == nil && i < len(stored.Items); i++ {
		rewound = wentBack(seen[stored.Items[i].UID], stored.Items[i].ResourceVersion)
	}
	return stored.ResourceVersion, rewound
}

func wentBack(from, to string) error {
	if order, err := resourceversion.CompareResourceVersion(to, from); err != nil || order >= 0 {
		return nil
	}
	return fmt.Errorf("the cluster went back from resource version %s to %s, as when etcd is restored from a snapshot; "+
		"Usher's caches are void, so it stops, and must be started again", from, to)
}
