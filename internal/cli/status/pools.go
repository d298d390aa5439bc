package status

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/pool"
	"github.com/usher-k8s/usher/internal/kube/condition"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Pool is a ProxyPool. Its source is its template's provider.
type Pool struct {
	Item
	// Address has no login.
	Address string `json:"address"`
	// Members is how many it should have, Managed and External.
	Members  int `json:"members"`
	Ready    int `json:"ready"`
	Draining int `json:"draining"`
}

// poolWaits maps a reason to what the pool waits for, unless that is its members.
var poolWaits = map[string]string{
	v1alpha1.ReasonInvalidSpec:            "a corrected spec",
	v1alpha1.ReasonInvalidList:            "a corrected list",
	v1alpha1.ReasonNoRoom:                 "room",
	v1alpha1.ReasonQuotaExceeded:          "another pool to go",
	v1alpha1.ReasonMemberRefused:          "a member to be admitted",
	v1alpha1.ReasonGatewayUnavailable:     "its gateway",
	v1alpha1.ReasonCredentialsUnavailable: "its login",
	v1alpha1.ReasonSecretConflict:         "its Secret",
	v1alpha1.ReasonSecretError:            "its Secret",
}

const (
	stateServing = "Serving"
	stateDown    = "Down"
)

func poolOf(p *v1alpha1.ProxyPool) Pool {
	source, state := cmp.Or(p.Spec.Template.Provider, "(default)"), statePending
	if pool.Replicas(p) == 0 && p.Spec.ExternalSecretRef != nil {
		source = string(v1alpha1.ProxyModeExternal)
	}
	switch ready := condition.Get(p.Status.Conditions, v1alpha1.ConditionReady); {
	case p.DeletionTimestamp != nil:
		state = stateDeleting
	case ready.Status == metav1.ConditionTrue:
		state = stateServing
	case ready.Status == metav1.ConditionFalse:
		state = stateDown
	}
	item := newItem(p, source).withReadyState(p, p.Status.Conditions, state, v1alpha1.ProxyPoolFinalizer, poolWaits, "its members")
	complete := condition.Get(p.Status.Conditions, v1alpha1.ConditionComplete)
	switch aboutMembers := item.Reason == v1alpha1.ReasonServing || item.Reason == v1alpha1.ReasonNoReadyMember; {
	case aboutMembers && complete.Status == metav1.ConditionFalse:
		item = item.withState(state, cmp.Or(poolWaits[complete.Reason], "its members"), &complete)
	case item.Reason == v1alpha1.ReasonNoReadyMember:
		item.WaitingFor = "spec.replicas or its list to ask for a member"
	}
	return Pool{
		Item: item, Address: p.Status.Address, Members: pool.Replicas(p) + int(p.Status.ExternalMembers),
		Ready: int(p.Status.ReadyReplicas + p.Status.ReadyExternalMembers), Draining: len(p.Status.Draining),
	}
}

func (p *page) pools(pools []Pool) {
	if len(pools) == 0 {
		return
	}
	rows := [][]string{{"POOL", "PROVIDER", "READY", "DRAINING", p.paint.In(terminal.Plain, "STATE"), "AGE", "DETAIL"}}
	for _, one := range pools {
		one.Message = strings.ReplaceAll(one.Message, "\n", "; ")
		rows = append(rows, slices.Insert(p.row(one.Item), 2, fmt.Sprintf("%d/%d", one.Ready, one.Members), strconv.Itoa(one.Draining)))
	}
	p.table(rows)
}

// withoutServingMembers leaves out the proxies of which their pool's row says all there is to say.
func withoutServingMembers(proxies []Item, pools []Pool) []Item {
	shown := sets.New[[2]string]()
	for _, p := range pools {
		shown.Insert([2]string{p.Namespace, p.Name})
	}
	return slices.DeleteFunc(slices.Clone(proxies), func(p Item) bool { return p.WaitingFor == "" && shown.Has([2]string{p.Namespace, p.Pool}) })
}
