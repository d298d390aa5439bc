package reservation

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// A status detail holds 32,768 characters, which these keep both parts of a ledger within.
const (
	ledgerBase   = 36
	maxSlots     = 150_000
	maxTransfers = 500
)

// ledger records a request's hand-overs. It lives in the request's status, where
// a write succeeds only against the latest version, so no slot is given twice.
type ledger struct {
	// spent has a bit for each slot that was given to a pod.
	spent big.Int
	// transfers has the pod of each slot whose hand-over has not ended.
	transfers map[int]types.UID
}

func ledgerOf(pr *provreqv1.ProvisioningRequest) *ledger {
	l := &ledger{transfers: map[int]types.UID{}}
	details := pr.Status.ProvisioningClassDetails
	if _, ok := l.spent.SetString(string(details[detailSpent]), ledgerBase); !ok {
		l.spent.SetInt64(0)
	}
	for entry := range strings.FieldsSeq(string(details[detailTransfers])) {
		number, uid, _ := strings.Cut(entry, "=")
		if index, err := strconv.Atoi(number); err == nil && index >= 0 {
			l.transfers[index] = types.UID(uid)
		}
	}
	return l
}

func (l *ledger) isSpent(index int) bool { return l.spent.Bit(index) == 1 }

func (l *ledger) give(index int, pod types.UID) {
	l.spent.SetBit(&l.spent, index, 1)
	l.transfers[index] = pod
}

func (l *ledger) takeBack(index int) {
	l.spent.SetBit(&l.spent, index, 0)
	delete(l.transfers, index)
}

// spentSets says of each pod set whether any of its slots is spent.
func (l *ledger) spentSets(pr *provreqv1.ProvisioningRequest) []bool {
	sets := make([]bool, len(pr.Spec.PodSets))
	if l.spent.Sign() == 0 {
		return sets
	}
	for slot := range slotsOf(pr) {
		sets[slot.podSet] = sets[slot.podSet] || l.isSpent(slot.index)
	}
	return sets
}

func (p *pass) setLedger(l *ledger) {
	count := 0
	for index := range l.spent.BitLen() {
		count += int(l.spent.Bit(index))
	}
	var entries []string
	for _, index := range slices.Sorted(maps.Keys(l.transfers)) {
		entries = append(entries, fmt.Sprintf("%d=%s", index, l.transfers[index]))
	}
	p.setDetail(detailHandedOver, count)
	p.setDetail(detailSpent, l.spent.Text(ledgerBase))
	p.setDetail(detailTransfers, strings.Join(entries, " "))
	if count == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailSpent)
	}
	if len(entries) == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailTransfers)
	}
}
