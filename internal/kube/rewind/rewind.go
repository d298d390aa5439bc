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
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	interval = 5 * time.Second
	timeout  = 10 * time.Second
)

// Detector is a manager's Runnable.
type Detector struct {
	// Reader must not be a cache.
	Reader client.Reader
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (Detector) NeedLeaderElection() bool { return false }

// Start returns an error once the cluster's resource version is below one that it has had.
func (d Detector) Start(ctx context.Context) (rewound error) {
	var last string
	_ = wait.PollUntilContextCancel(ctx, interval, true, func(ctx context.Context) (bool, error) {
		current, err := d.version(ctx)
		if err != nil {
			return false, nil // An API server that is away has not gone back.
		}
		if order, err := resourceversion.CompareResourceVersion(current, last); err == nil && order < 0 {
			rewound = fmt.Errorf("the cluster went back from resource version %s to %s, as when etcd is restored from a snapshot; "+
				"Usher's caches are void, so it stops, and must be started again", last, current)
		}
		last = current
		return rewound != nil, nil
	})
	return rewound
}

// version is etcd's revision, which a consistent list has as its own.
func (d Detector) version(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
	err := d.Reader.List(ctx, list, client.Limit(1))
	return list.ResourceVersion, err
}
