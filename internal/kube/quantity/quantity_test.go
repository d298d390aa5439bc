package quantity

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

var (
	inRange = []string{
		"", "0", "500m", "4Gi", "1E", "1Ei", "1e3", "1e99", "-1.5E-99", "1e0005", strings.Repeat("9", 100),
		"abc", "1e999x", "a1e999", "1e1.555", strings.Repeat("a", 200), strings.Repeat("9", 200) + "abc",
	}
	outOfRange = []string{
		"1e100", "1e-100", "1e-999999999", "1E+999999999", "0e2000000000", "e-999999999", ".e-999999999", "+.1e-999999999", " 1e-999999999\u00a0",
		"1e4294967297", strings.Repeat("9", 101), "0." + strings.Repeat("1", 200) + "Ki", "1e" + strings.Repeat("0", 200),
	}
)

func TestOutOfRange(t *testing.T) {
	for want, texts := range map[bool][]string{false: inRange, true: outOfRange} {
		for _, text := range texts {
			if got, inJSON := OutOfRange(text), AnyOutOfRange([]byte(`{"a":"`+text+`"}`)); got != want || inJSON != want {
				t.Errorf("%q: got %t, and %t in JSON, want %t", text, got, inJSON, want)
			}
		}
	}
}

func TestOnlyFieldsThatAreQuantitiesAreChecked(t *testing.T) {
	for spec, want := range map[string]string{
		`{"containers": [{"image": "1e999", "env": [{"value": "1e-999999999"}], "resources": {"limits": {"cpu": 2}}}]}`: "",
		`{"overhead": {"hugepages-2Mi": 1, "hugepages-1e999": 1}}`:                                                      "spec.overhead.hugepages-1e999",
		`{"Overhead": {"cpu": "1e-999999999"}}`:                                                                         "",
		`{"overhead": {"memory": "1e999", "cpu": "\u0031e-999999999"}}`:                                                 "spec.overhead.cpu",
		`{"containers": [{}, {"resources": {"limits": {"cpu": 1e300}}}]}`:                                               "spec.containers[1].resources.limits.cpu",
		`{"volumes": [{"emptyDir": {"sizeLimit": "1e-999999999"}}]}`:                                                    "spec.volumes[0].emptyDir.sizeLimit",
		`{"ephemeralContainers": [{"resources": {"requests": {"cpu": "1e999"}}}]}`:                                      "spec.ephemeralContainers[0].resources.requests.cpu",
	} {
		err := Unmarshal([]byte(`{"spec": `+spec+`}`), &corev1.Pod{})
		if want == "" && err != nil || want != "" && (!errors.Is(err, ErrOutOfRange) || !strings.HasPrefix(err.Error(), want+": ")) {
			t.Errorf("%s: got %v, want an error at %q", spec, err, want)
		}
	}
}

// FuzzWhatIsInRangeIsSmall holds the limits to Kubernetes' parser, whose work grows with the digits and the scale.
func FuzzWhatIsInRangeIsSmall(f *testing.F) {
	for _, text := range append(inRange, outOfRange...) {
		f.Add(text)
		f.Add(fmt.Sprintf("%q", text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		requireSmall := func(q resource.Quantity) {
			if d := q.AsDec(); d.Scale() < -200 || d.Scale() > 200 || d.UnscaledBig().BitLen() > 1000 {
				t.Errorf("%q has the scale %d and %d bits", text, d.Scale(), d.UnscaledBig().BitLen())
			}
		}
		if !OutOfRange(text) {
			q, _ := resource.ParseQuantity(text)
			requireSmall(q)
		}
		var q resource.Quantity
		if !AnyOutOfRange([]byte(text)) && json.Unmarshal([]byte(text), &q) == nil {
			requireSmall(q)
		}
	})
}
