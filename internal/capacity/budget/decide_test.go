package budget

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/text/phrase"
)

func update(before, after Holder) Write {
	w := writeOf(after)
	w.UID, w.After, w.Before = before.UID, before.Version, before.Charge
	return w
}

func creates(holders ...Holder) (writes []Write) {
	for i, h := range holders {
		w := writeOf(h)
		w.ID = fmt.Sprint(w.ID, i)
		writes = append(writes, w)
	}
	return writes
}

// decideLast has a budget decide writes in a round each, and returns the last one's ticket.
func decideLast(u *Usage, b *v1alpha1.Budget, writes ...Write) (t *ticket) {
	for _, w := range writes {
		t = &ticket{Write: w, namespace: namespaceOf("a", "2")}
		u.decide(b, []*ticket{t})
	}
	return t
}

func TestWhatABudgetSaysToAWrite(t *testing.T) {
	type holders = []Holder
	const (
		onH100    = "nodeSelector: {model: h100}"
		sameClaim = ", which bears on the same devices, may still be stored; try again in a minute"
		all       = "claims every device of a class with allocationMode All, and nvidia.com/gpu has a limit; give the claim a count"
	)
	over := func(after, free, used, asked int) string {
		return fmt.Sprintf("would take a to %d of 8 nvidia.com/gpu; %s free, with %d used and %d asked for", after, phrase.Are(fmt.Sprint(free)), used, asked)
	}
	pending := func(held int) string {
		return fmt.Sprintf("; writes that are not stored yet hold %d, and one that failed lets go within a minute", held)
	}
	everyDevice := holderFrom(ClaimKind, "shared", devices("allocationMode: All"))

	for name, test := range map[string]struct {
		stored holders
		// All but the last are pending.
		writes []Write
		want   string
		held   int64
	}{
		"a pod that fits":          {holders{podOf("old", 4)}, creates(podOf("p", 4)), "", 8},
		"one that does not":        {holders{podOf("old", 4)}, creates(podOf("p", 5)), over(9, 4, 4, 5) + "; in this namespace Pod old holds 4", 4},
		"a pending one takes room": {nil, creates(podOf("first", 4), podOf("p", 5)), over(9, 4, 4, 5) + pending(4), 4},
		"three holders are named": {
			holders{podOf("w", 1), requestOf("x", 3), podOf("y", 2), podOf("z", 1), podOf("private", 1, "metadata: {namespace: b}")}, creates(podOf("p", 1)),
			over(9, 0, 8, 1) + "; in this namespace x holds 3, Pod y holds 2, Pod w holds 1", 8,
		},
		"attempts at one name hold the largest": {nil, creates(podOf("p", 5), podOf("p", 7), podOf("p", 6)), "", 7},
		"also with one stored":                  {holders{podOf("p", 5)}, creates(podOf("p", 8)), "", 8},
		"unless that is queued":                 {holders{podOf("p", 5, queued)}, creates(podOf("p", 3)), "", 3},
		"or they are for different requests":    {holders{requestOf("job", 5)}, creates(podOf("p", 5, consumesJob), podOf("p", 3)), "", 8},
		"a lifted gate":                         {holders{podOf("p", 5, queued)}, []Write{update(podOf("p", 5, queued), podOf("p", 5))}, "", 5},
		"a resize adds its growth":              {holders{podOf("p", 5)}, []Write{update(podOf("p", 5), podOf("p", 8))}, "", 8},
		"and may shrink above the limit":        {holders{podOf("p", 12)}, []Write{update(podOf("p", 12), podOf("p", 10))}, "", 12},

		"a request covers its pods":               {holders{requestOf("job", 8), podOf("q", 3, consumesJob)}, creates(podOf("p", 2, consumesJob), podOf("r", 3, consumesJob)), "", 8},
		"up to its demand":                        {holders{requestOf("job", 8), podOf("q", 3, consumesJob)}, creates(podOf("p", 3, consumesJob), podOf("r", 3, consumesJob)), over(9, 0, 8, 3) + "; in this namespace job holds 8", 8},
		"beyond which they add":                   {holders{requestOf("job", 1)}, creates(podOf("p", 6, consumesJob)), "", 6},
		"a pending request covers too":            {nil, creates(requestOf("job", 8), podOf("p", 8, consumesJob)), "", 8},
		"and may come after its pods":             {holders{podOf("p", 4, consumesJob)}, creates(podOf("q", 2, consumesJob), requestOf("job", 8)), "", 8},
		"a pod that leaves is charged too":        {holders{requestOf("job", 4), podOf("p", 4, consumesJob)}, []Write{update(podOf("p", 4, consumesJob), podOf("p", 4))}, "", 8},
		"above the limit a request still covers":  {holders{requestOf("job", 12)}, creates(podOf("p", 12, consumesJob)), "", 12},
		"but an object of the same name does not": {holders{podOf("p", 12)}, creates(podOf("p", 12)), over(12, 0, 12, 12) + "; in this namespace Pod p holds 12", 12},

		"a shared claim counts once":   {holders{claimOf("shared", 8)}, creates(podOf("p", 0, ofShared), podOf("q", 0, ofShared)), "", 8},
		"also with a stored sharer":    {holders{claimOf("shared", 8), podOf("q", 0, ofShared)}, creates(podOf("p", 0, ofShared)), "", 8},
		"a template counts for each":   {holders{claimTemplateOf(5)}, creates(podOf("p", 0, ofTemplate), podOf("q", 0, ofTemplate)), over(10, 3, 5, 5) + pending(5), 5},
		"a claim alone adds nothing":   {nil, creates(claimOf("shared", 20)), "", 0},
		"one after its pods adds once": {holders{podOf("p", 0, ofShared), podOf("q", 0, ofShared)}, creates(claimOf("shared", 8)), "", 8},
		"a template after its pods":    {holders{podOf("p", 0, ofTemplate), podOf("q", 0, ofTemplate), podOf("r", 0, ofTemplate, queued)}, creates(claimTemplateOf(5)), over(10, 8, 0, 10), 0},
		"a larger one under a pod that waits": {
			holders{claimTemplateOf(1), podOf("p", 0, ofTemplate, "status: {resourceClaimStatuses: [{name: c, resourceClaimName: p-c}]}"), claimOf("p-c", 1, generatedFor("p"))},
			creates(claimTemplateOf(9)), over(9, 7, 1, 8) + "; in this namespace Pod p holds 1", 1,
		},
		"a claim from a pod's template":  {holders{claimTemplateOf(8), podOf("p", 0, ofTemplate)}, creates(claimOf("p-c", 8, generatedFor("p"))), "", 8},
		"or larger than that":            {holders{claimTemplateOf(1), podOf("p", 0, ofTemplate)}, creates(claimOf("p-c", 9, generatedFor("p"))), over(9, 7, 1, 8) + "; in this namespace Pod p holds 1", 1},
		"a pod waits for its claim":      {nil, creates(claimOf("shared", 20), podOf("p", 0, ofShared)), "a write to resourceclaims/shared" + sameClaim, 0},
		"and a template for its pod":     {nil, creates(podOf("p", 0, ofTemplate), claimTemplateOf(20)), "a write to pods/p" + sameClaim, 0},
		"and a pod's own claim for that": {holders{claimTemplateOf(1)}, creates(podOf("p", 0, ofTemplate), claimOf("p-c", 9, generatedFor("new-p"))), "a write to pods/p" + sameClaim, 1},
		"every device":                   {holders{everyDevice}, creates(podOf("p", 0, ofShared)), all, 0},
		"also after the pod":             {holders{podOf("p", 0, ofShared)}, creates(everyDevice), all, 0},
		"too many claims": {
			nil, creates(podOf("p", 0, "resourceClaims: ["+strings.Repeat("{resourceClaimTemplateName: t}, ", 32)+"{resourceClaimName: c}]")),
			"has 33 DRA resource claims, and a budget can count 32; ask for more devices in each", 0,
		},

		"a class": {nil, creates(podOf("p", 7, onH100)), "would take a to 7 of 6 gpuclass.usher.dev/h100; 6 are free, with 0 used and 7 asked for", 0},
		"that the pod may land on": {
			nil, creates(podOf("p", 7, "nodeSelector: {zone: a}")), "would take a to 7 of 6 gpuclass.usher.dev/h100; 6 are free, with 0 used and 7 asked for; " +
				"it could land on several classes, so choose one with the pod label usher.dev/gpu-class", 0,
		},
		"or cannot": {nil, creates(podOf("p", 7, "nodeSelector: {model: a100}")), "", 7},
	} {
		u, b := listedUsage(slices.Concat(catalog(), test.stored)...), budgetOf("a", 8)
		if test.writes[0].Placement != nil {
			b = budgetWith(t, "nvidia.com/gpu: 8, gpuclass.usher.dev/h100: 6")
		}
		got := messagesOf(decideLast(u, b, test.writes...).objections)
		if j, _ := u.judgeFor(b); got != test.want || new(j.held[gpu]).Value() != test.held {
			t.Errorf("%s: it holds %s, want %d, and said\n %s\nwant\n %s", name, show(j.held), test.held, got, test.want)
		}
	}
}

func TestWhyABudgetCannotJudgeYet(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*v1alpha1.Budget, *Write)
		want   string
	}{
		"a new spec":      {func(b *v1alpha1.Budget, _ *Write) { b.Generation++ }, "what exists is not counted yet" + checkControllers},
		"a new namespace": {func(b *v1alpha1.Budget, _ *Write) { b.Status.CountedVersions = nil }, "what exists is not counted yet" + checkControllers},
		"a full ledger": {
			func(b *v1alpha1.Budget, _ *Write) {
				b.Status.PendingCharges = make([]v1alpha1.PendingCharge, v1alpha1.MaxPendingCharges)
			},
			"too many writes are in flight" + checkControllers,
		},
		"a template that is changing": {
			func(b *v1alpha1.Budget, w *Write) {
				w.Templates = map[string]v1alpha1.Digest{"t": "old"}
				b.Status.PendingCharges = []v1alpha1.PendingCharge{{ID: "edit", Resource: Templates, Namespace: "a", Name: "t", Templates: map[string]v1alpha1.Digest{"t": "new"}}}
			},
			`a write to podtemplates/t, with another pod spec for PodTemplate "t", may still be stored; try again in a minute`,
		},
		"a class that this replica has not seen": {
			func(b *v1alpha1.Budget, _ *Write) {
				b.Spec.Limits["gpuclass.usher.dev/new"], b.Status.CountedVersions[gpuClasses] = one, "9"
			},
			"this replica of Usher has yet to see the latest classes or claims; try again, and if this lasts, check its log",
		},
		"a view that is behind goes by the ledger": {
			func(b *v1alpha1.Budget, _ *Write) { b.Status.Used, b.Status.CountedVersions[Pods] = gpus(8), "9" },
			"would take a to 9 of 8 nvidia.com/gpu; 0 are free, with 8 used and 1 asked for",
		},
	} {
		b, write := budgetOf("a", 8), writeOf(requestOf("job", 1))
		test.change(b, &write)
		before := len(b.Status.PendingCharges)
		answered := decideLast(listedUsage(), b, write)
		if got := messagesOf(answered.objections); got != test.want || !answered.objections[0].transient || len(b.Status.PendingCharges) != before {
			t.Errorf("%s: got %+v", name, answered.objections)
		}
		b.Spec.ValidationActions = []admissionregistrationv1.ValidationAction{admissionregistrationv1.Warn}
		if answered := decideLast(listedUsage(), b, write); refused(answered.objections) {
			t.Errorf("%s: a budget that only warns said %+v", name, answered.objections)
		}
	}
}

func TestAViewThatIsBehindAdmitsWhatFitsAndCountsNothing(t *testing.T) {
	b := budgetOf("a", 8)
	b.Status.Used, b.Status.CountedVersions[Pods] = gpus(7), "9"
	if answered := decideLast(listedUsage(), b, writeOf(podOf("p", 1))); answered.objections != nil || show(b.Status.Used) != "gpu=7" || len(b.Status.PendingCharges) != 1 {
		t.Errorf("got %+v, and the status %+v", answered.objections, b.Status)
	}
}

func TestAWorksClaimsAreRefused(t *testing.T) {
	const refusal = "has a DRA resource claim, whose devices cannot be counted; ask for them as a resource"
	for limit, want := range map[string]string{
		"nvidia.com/gpu":           refusal + " such as nvidia.com/gpu",
		"gpuclass.usher.dev/mi300": refusal + " such as amd.com/gpu",
		"gpuclass.usher.dev/none":  refusal,
	} {
		u := listedUsage(holderFrom(GPUClassKind, "mi300", "spec: {resourceName: amd.com/gpu}"))
		got := decideLast(u, budgetWith(t, limit+": 8"), Write{Key: Key{"works", "a", "w"}, Uncountable: []string{"spec.manifests[2]"}}).objections
		if messagesOf(got) != want || got[0].Field != "spec.manifests[2]" {
			t.Errorf("%s: got %+v", limit, got)
		}
	}
}

// The schema would refuse the whole ledger over such an entry, and with it everyone's writes.
func TestAWriteWithHundredsOfResourcesFitsTheLedger(t *testing.T) {
	b, write := budgetOf("a", 10), writeOf(requestOf("job", 1))
	for i := range 300 {
		write.Resources[corev1.ResourceName(fmt.Sprint("example.com/device-", i))] = one
	}
	if decideLast(listedUsage(), b, write); show(b.Status.PendingCharges[0].Resources) != "gpu=1" {
		t.Errorf("the entry is %+v", b.Status.PendingCharges)
	}
}
