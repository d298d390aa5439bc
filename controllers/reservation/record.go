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

// These keep each part of the record within the 32,768 characters of a status detail.
const (
	bitmapBase       = 36
	maxSlots         = 150_000
	maxOpenHandOvers = 500
)

// handOverRecord says which slots of a request were given to pods. It lives in the request's status, where
// a write succeeds only against the latest version, so no slot is given twice.
type handOverRecord struct {
	// handedOver has a bit for each slot that was given to a pod.
	handedOver big.Int
	// open maps each slot whose hand-over has not ended to its pod.
	open map[int]types.UID
}

func handOverRecordOf(pr *provreqv1.ProvisioningRequest) *handOverRecord {
	record := &handOverRecord{open: map[int]types.UID{}}
	details := pr.Status.ProvisioningClassDetails
	if _, ok := record.handedOver.SetString(string(details[detailHandedOverSlots]), bitmapBase); !ok {
		record.handedOver.SetInt64(0)
	}
	for entry := range strings.FieldsSeq(string(details[detailHandingOver])) {
		number, uid, _ := strings.Cut(entry, "=")
		if index, err := strconv.Atoi(number); err == nil && index >= 0 {
			record.open[index] = types.UID(uid)
		}
	}
	return record
}

func (record *handOverRecord) isHandedOver(index int) bool { return record.handedOver.Bit(index) == 1 }

func (record *handOverRecord) give(index int, pod types.UID) {
	record.handedOver.SetBit(&record.handedOver, index, 1)
	record.open[index] = pod
}

func (record *handOverRecord) takeBack(index int) {
	record.handedOver.SetBit(&record.handedOver, index, 0)
	delete(record.open, index)
}

// handedOverSets says of each pod set whether any of its slots was handed over.
func (record *handOverRecord) handedOverSets(pr *provreqv1.ProvisioningRequest) []bool {
	sets := make([]bool, len(pr.Spec.PodSets))
	if record.handedOver.Sign() == 0 {
		return sets
	}
	for slot := range slotsOf(pr) {
		sets[slot.podSet] = sets[slot.podSet] || record.isHandedOver(slot.index)
	}
	return sets
}

func (p *pass) setHandOverRecord(record *handOverRecord) {
	count := 0
	for index := range record.handedOver.BitLen() {
		count += int(record.handedOver.Bit(index))
	}
	var entries []string
	for _, index := range slices.Sorted(maps.Keys(record.open)) {
		entries = append(entries, fmt.Sprintf("%d=%s", index, record.open[index]))
	}
	p.setDetail(detailHandedOver, count)
	p.setDetail(detailHandedOverSlots, record.handedOver.Text(bitmapBase))
	p.setDetail(detailHandingOver, strings.Join(entries, " "))
	if count == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailHandedOverSlots)
	}
	if len(entries) == 0 {
		delete(p.request.Status.ProvisioningClassDetails, detailHandingOver)
	}
}
