package webhooks

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// limitsLifetime is how long the keeper believes what the cluster refused, before it tries again.
const limitsLifetime = 5 * time.Minute

var errSwitchedOff = errors.New("it has been deleted, so nothing is enforced; install or upgrade Usher again to bring it back")

// keeper stores one of the two configurations, in the best form that the cluster takes.
type keeper struct {
	configurer
	client client.Client
	// live has no cache, which could hide the keeper's own last write.
	live       client.Reader
	name, path string
	// caBundle is used for a configuration that has none.
	caBundle func() []byte

	// maxSize and refused are what failed writes have shown, which holds until limitsEnd.
	maxSize   int
	refused   refusals
	limitsEnd time.Time

	// planned is what plannedFor needs. Planning is costly, and most passes change only a path or nothing.
	planned    configuration
	plannedFor *planKey
}

type planKey struct {
	inputs
	space
}

// read creates an empty configuration if there is none. Creating it whole could be refused for its
// rules, which would look like the lack of the right.
func (k *keeper) read(ctx context.Context) (storedConfiguration, error) {
	stored := emptyConfiguration(k.path)
	err := getOrCreate(ctx, k.live, k.client, k.name, stored.Object)
	return stored, err
}

func getOrCreate(ctx context.Context, live client.Reader, writer client.Writer, name string, object client.Object) error {
	err := live.Get(ctx, client.ObjectKey{Name: name}, object)
	if !apierrors.IsNotFound(err) {
		return err
	}
	object.SetName(name)
	object.SetLabels(ownLabels())
	if err = writer.Create(ctx, object); apierrors.IsForbidden(err) {
		return errSwitchedOff
	}
	return err
}

func ownLabels() map[string]string { return map[string]string{"app.kubernetes.io/name": "usher"} }

// store makes the stored configuration what the inputs need, and returns that.
func (k *keeper) store(ctx context.Context, stored storedConfiguration, in inputs, p paths) (configuration, error) {
	if k.maxSize == 0 || k.isLimited() && time.Now().After(k.limitsEnd) {
		k.maxSize, k.refused, k.plannedFor = maxConfigurationSize, nil, nil
	}
	k.refused = k.refused.about(in.policies)
	// The CA bundle belongs to the certificate issuer, which may be ahead of this process.
	bundle := stored.caBundle()
	if bundle == nil {
		bundle = k.caBundle()
	}
	for searched := false; ; k.plannedFor, k.limitsEnd = nil, time.Now().Add(limitsLifetime) {
		room := spaceFor(k.maxSize, bundle)
		if key := (planKey{in, room}); k.plannedFor == nil || *k.plannedFor != key {
			k.planned, k.plannedFor = k.configuration(k.path, in, room, k.refused), &key
		}
		written, err := k.write(ctx, stored, k.planned, p, bundle)
		switch size := room.usedBy(k.planned); {
		case isTooLarge(err) && size <= k.maxSize:
			// This cluster's etcd takes less than most.
			k.maxSize = size * 3 / 4
		case isRefusal(err) && !searched:
			refused, err := k.refused.search(in.policies, func(trial refusals) error {
				_, err := k.write(ctx, stored, k.configuration(k.path, in, room, trial), p, bundle, client.DryRunAll)
				return err
			})
			if err != nil {
				return written, err
			}
			k.refused, searched = refused, true
		default:
			return written, err
		}
	}
}

func (k *keeper) isLimited() bool { return k.maxSize < maxConfigurationSize || len(k.refused) > 0 }

// write stores any change, and returns c with the token of its probe. It leaves stored as it is.
func (k *keeper) write(
	ctx context.Context, stored storedConfiguration, c configuration, p paths, caBundle []byte, options ...client.UpdateOption,
) (configuration, error) {
	desired := storedConfiguration{stored.DeepCopyObject().(client.Object)}
	c.token = k.fill(desired, c, p, caBundle)
	if equality.Semantic.DeepEqual(stored.Object, desired.Object) {
		return c, nil
	}
	return c, k.client.Update(ctx, desired.Object, options...)
}
