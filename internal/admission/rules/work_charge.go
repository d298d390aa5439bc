package rules

import (
	"context"
	"fmt"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/capacity/budget"
	"github.com/usher-k8s/usher/internal/capacity/workpods"
	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/kube/kinds"
	"github.com/usher-k8s/usher/internal/multicluster/work"
)

var deletionPolicyField = fieldpath.MustParse("spec.deletionPolicy")

// workRecord is the value that a Work's annotation must have, or nil if it must have none. It
// changes only with the manifests, so that applying the same file again changes nothing.
func workRecord(ctx context.Context, r *review.Review, object map[string]any) any {
	if r.With(object).Unchanged(manifestsField) {
		return demandField.Get(r.OldObject)
	}
	w, old, err := decodeWorks(r, object)
	if err != nil {
		return nil // The API server refuses an object that does not fit its schema.
	}
	record := budget.NewWorkRecord(ctx, w, old, r.Workloads)
	if restoresWork(r) {
		record.KeepEarlierOf(budget.WorkRecordOf(ctx, w))
	}
	if text := record.String(); text != "" {
		return text
	}
	return nil
}

// chargeWork guards the record with or without a budget, and charges what the write adds.
func chargeWork(ctx context.Context, r *review.Review) error {
	record := workRecord(ctx, r, r.Object)
	if ctx.Err() != nil && !r.Unchanged(manifestsField) {
		return errOutOfTime // The record may lack what there was no time to work out.
	}
	if demandField.Get(r.Object) != record {
		r.Deny(demandField, "is Usher's record of what the manifests demand, "+
			"and does not match them; leave it out, and check that no other webhook changes the manifests after Usher")
		return nil
	}
	// Usher itself deletes a Work whose time is up.
	sameDeletion := r.Unchanged(deletionPolicyField) && r.Unchanged(ttlField)
	if r.Ledger == nil || r.Unchanged(manifestsField) && sameDeletion {
		return nil
	}
	w, old, err := decodeWorks(r, r.Object)
	if err != nil {
		return err
	}
	inventory := work.InventoryOf(w)
	if old == nil {
		old = &v1alpha1.Work{}
	} else {
		inventory = work.InventoryOf(old)
	}
	before, after := budget.WorkRecordOf(ctx, old), budget.WorkRecordOf(ctx, w)
	write := newWrite(r, after.Held(inventory))
	write.Before = before.Held(inventory)
	grown := grownManifests(workpods.Of(w, r.Workloads), before.Shares(inventory), after.Shares(inventory))
	if w.Spec.DeletionPolicy == v1alpha1.DeletionPolicyOrphan && (len(grown.manifests) > 0 || !sameDeletion) {
		if err := r.GuardCharged(ctx, write.Charge, deletionPolicyField, "orphan what it charges; use Delete"); err != nil {
			return err
		}
	}
	if len(grown.manifests) == 0 {
		return nil
	}
	if err := grown.describe(ctx, r, &write); err != nil {
		return err
	}
	outcome, err := r.Ledger.Admit(ctx, write)
	if remedy := grown.surgeRemedy(ctx, workpods.Of(old, r.Workloads)); remedy != "" {
		for i := range outcome.Objections {
			outcome.Objections[i].Message += remedy
		}
	}
	r.AddObjections(outcome.Objections, manifestsField)
	return err
}

// growth has the manifests to whose shares a write adds.
type growth struct {
	all       workpods.Manifests
	manifests []work.Manifest
	shares    map[string]budget.WorkShare
}

func grownManifests(all workpods.Manifests, before, after map[string]budget.WorkShare) growth {
	return growth{all, slices.DeleteFunc(slices.Clone(all.All), func(m work.Manifest) bool { return !after[m.Key()].Exceeds(before[m.Key()]) }), after}
}

// describe refuses what has no maximum, and completes the write.
func (g growth) describe(ctx context.Context, r *review.Review, write *budget.Write) error {
	for i, m := range g.manifests {
		share, size := g.shares[m.Key()], g.all.SizeOf(ctx, m)
		if share.Claims {
			write.Uncountable = append(write.Uncountable, manifestsField.At(m.Ordinal).String())
		}
		write.LongRunning = write.LongRunning || size == nil || g.all.RoleOf(m) == workpods.LongRunning
		if size == nil {
			size = &workpods.Size{}
		}
		// All of it lasts for the shortest length that is stated.
		if i == 0 || size.Seconds < write.Seconds {
			write.Seconds = size.Seconds
		}
		if size.NoMaximum == nil || restoresWork(r) {
			continue
		}
		budgets, err := r.Ledger.Selecting(ctx, r.Namespace, func(b *v1alpha1.Budget) bool { return len(share.Resources) == 0 || share.Charge().MayCountIn(b) })
		if err != nil {
			return err
		}
		violateBudget(r, budgets, slices.Concat(manifestsField.At(m.Ordinal), size.NoMaximum.Field), "has no maximum to charge: "+size.NoMaximum.Message)
	}
	write.Field, write.Commit = manifestsField.String(), write.Commit && r.Allowed()
	return nil
}

// surgeRemedy explains a charge for more pods than any manifest asks for.
func (g growth) surgeRemedy(ctx context.Context, before workpods.Manifests) string {
	for _, m := range g.manifests {
		if old := work.Find(before.All, m.Key()); old != nil {
			if _, surge := g.all.Rollout(ctx, m, workpods.Update{Before: before, Old: *old}); surge.Remedy != "" {
				return fmt.Sprintf("; the update of %s adds pods before it removes any, unless you %s", m.Path(), surge.Remedy)
			}
		}
	}
	return ""
}

// orphanedWorks guards the deletion of a Work that was set to orphan before a budget charged it. While Usher
// is down that passes, or not even an administrator could delete one.
var orphanedWorks = review.Kind{
	Resource: kinds.Works,
	Validating: []review.Match{{
		Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Delete}, PerBudget: everyBudget, Optional: true,
		Conditions: []string{"oldObject.?spec.deletionPolicy.orValue('') == 'Orphan'"},
	}},
	Validate: func(ctx context.Context, r *review.Review) error {
		w, err := decode[v1alpha1.Work](r.OldObject)
		if err != nil || w.Spec.DeletionPolicy != v1alpha1.DeletionPolicyOrphan || w.DeletionTimestamp != nil {
			return err
		}
		// A refusal would keep the namespace from ever going.
		if namespace, err := r.NamespaceObject(ctx); err == nil && namespace.DeletionTimestamp != nil {
			return nil
		}
		return r.GuardCharged(ctx, budget.WorkCharge(ctx, w), deletionPolicyField, "orphan what it charges; set Delete first")
	},
}
