package check

import (
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/internal/admission/review"
	"github.com/usher-k8s/usher/internal/offline/report"
)

// Deployers read these, on an object, to do something else than apply it and prune it.
const (
	helmHook        = "helm.sh/hook"
	helmPolicy      = "helm.sh/resource-policy"
	argoHook        = "argocd.argoproj.io/hook"
	argoSyncOptions = "argocd.argoproj.io/sync-options"
	fluxForce       = "kustomize.toolkit.fluxcd.io/force"
	fluxPrune       = "kustomize.toolkit.fluxcd.io/prune"
	fluxApply       = "kustomize.toolkit.fluxcd.io/ssa"
)

// instructions are an object's labels and annotations. Flux reads both.
type instructions metav1.ObjectMeta

func (it *item) instructions() *instructions {
	var object struct{ Metadata instructions }
	_ = json.Unmarshal(it.source.JSON, &object) // The object's result has the error.
	return &object.Metadata
}

// has reports whether a key has a value, alone or in a list with commas.
func (in *instructions) has(key, value string) bool {
	return slices.ContainsFunc(strings.Split(in.Annotations[key]+","+in.Labels[key], ","), func(s string) bool { return strings.EqualFold(strings.TrimSpace(s), value) })
}

func (in *instructions) isHook() bool { return in.Annotations[helmHook]+in.Annotations[argoHook] != "" }

// isRecreated reports whether the deployer makes an item anew, in place of an update. It always does so with a hook,
// and where it is told to, with an object whose update the API server refuses.
func (it *item) isRecreated(update *report.Result) bool {
	in := it.instructions()
	isRefused := slices.ContainsFunc(update.Violations, func(v report.Violation) bool { return v.Action == review.Deny && v.Policy == "" })
	return in.isHook() || isRefused && (it.source.Target.Force || in.has(fluxForce, "enabled") || in.has(argoSyncOptions, "Force=true"))
}

// isLeftBehind reports whether the deployer leaves an item in the cluster when it is removed from the files.
func (it *item) isLeftBehind() bool {
	in := it.instructions()
	return it.source.Target.NoPrune || in.Annotations[helmHook] != "" || in.has(helmPolicy, "keep") || in.has(fluxPrune, "disabled") || in.has(argoSyncOptions, "Prune=false")
}

// sharesItsName reports whether an item is meant to exist beside another of its name.
func (it *item) sharesItsName() bool {
	in := it.instructions()
	return in.isHook() || in.has(fluxApply, "Merge") || in.has(fluxApply, "IfNotPresent") || in.has(fluxApply, "Ignore")
}
