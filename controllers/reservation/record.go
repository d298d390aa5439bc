package reservation

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/usher-k8s/usher/internal/capacity/reserve"
	provreqv1 "github.com/usher-k8s/usher/internal/kube/provreq/v1"
)

// These keep each part of the record within the 32,768 characters of a status detail.
const (
	bitmapBase       = 36
	maxSlots         = 150_000
	maxOpenHandOvers = 500
	placesPerDetail  = 900
)

// handOverRecord says which slots of a request were given to pods. It lives in the request's status, where
// a write succeeds only against the latest version, so no slot is given twice.
type handOverRecord struct {
	// handedOver has a bit for each slot that was given to a pod.
	handedOver big.Int
	// open maps each slot whose hand-over has not ended to its pod.
	open map[int]types.UID
	// places has the slots that a consumer has or had. It is nil without KeepPlaces.
	places map[int]place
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
	if reserve.KeepsPlaces(pr) {
		record.places = readPlaces(details)
	}
	return record
}

func (record *handOverRecord) isHandedOver(index int) bool { return record.handedOver.Bit(index) == 1 }

func (record *handOverRecord) give(index int, pod types.UID, node string) {
	record.occupy(index, place{pod: tokenOf(string(pod)), node: tokenOf(node)})
	record.open[index] = pod
}

func (record *handOverRecord) occupy(index int, by place) {
	record.handedOver.SetBit(&record.handedOver, index, 1)
	if record.places != nil {
		record.places[index] = by
	}
}

// giveUp ends a slot for good.
func (record *handOverRecord) giveUp(index int) {
	record.handedOver.SetBit(&record.handedOver, index, 1)
	delete(record.places, index)
}

func (record *handOverRecord) takeBack(index int) {
	record.handedOver.SetBit(&record.handedOver, index, 0)
	delete(record.open, index)
	delete(record.places, index)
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
	p.setPlaces(record.places)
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

// token stands for a pod's UID or a node's name in the record, which has no room for the whole.
type token string

func tokenOf(text string) token {
	sum := sha256.Sum256([]byte(text))
	return token(base64.RawURLEncoding.EncodeToString(sum[:6]))
}

// place is a slot under KeepPlaces. While the slot is handed over, pod has it. Otherwise it is kept, and pod had it last.
type place struct {
	pod token
	// node is where pod is. Of a kept place, it is empty unless a placeholder has yet to return there.
	node token
	// vacated is when a kept place began to wait for its next consumer. It is zero while pod is in the way.
	vacated time.Time
}

func placesKey(part int) string { return detailPlaces + strconv.Itoa(part) }

func readPlaces(details map[string]provreqv1.Detail) map[int]place {
	places := map[int]place{}
	for part := 0; details[placesKey(part)] != ""; part++ {
		for entry := range strings.FieldsSeq(string(details[placesKey(part)])) {
			fields := strings.Split(entry, ",")
			index, err := strconv.Atoi(fields[0])
			if err != nil || index < 0 || index >= maxSlots || len(fields) != 4 {
				continue
			}
			read := place{pod: token(fields[1]), node: token(fields[2])}
			if seconds, err := strconv.ParseInt(fields[3], 10, 64); err == nil {
				read.vacated = time.Unix(seconds, 0)
			}
			places[index] = read
		}
	}
	return places
}

func (p *pass) setPlaces(places map[int]place) {
	maps.DeleteFunc(p.request.Status.ProvisioningClassDetails, func(key string, _ provreqv1.Detail) bool { return strings.HasPrefix(key, detailPlaces) })
	var entries []string
	for _, index := range slices.Sorted(maps.Keys(places)) {
		place := places[index]
		entry := fmt.Sprintf("%d,%s,%s,", index, place.pod, place.node)
		if !place.vacated.IsZero() {
			entry += strconv.FormatInt(place.vacated.Unix(), 10)
		}
		entries = append(entries, entry)
	}
	for part, chunk := range slices.Collect(slices.Chunk(entries, placesPerDetail)) {
		p.setDetail(placesKey(part), strings.Join(chunk, " "))
	}
}
