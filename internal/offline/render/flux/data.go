package flux

import (
	"encoding/base64"
	"maps"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/usher-k8s/usher/internal/kube/fieldpath"
	"github.com/usher-k8s/usher/internal/offline/manifest"
	"github.com/usher-k8s/usher/internal/offline/manifest/yamldoc"
	"github.com/usher-k8s/usher/internal/offline/render"
)

// data is the content of a ConfigMap or a Secret.
type data struct {
	object             *manifest.Object
	values, stringData map[string]string
	// unknown are the keys whose values only the cluster has, as SOPS has encrypted them.
	unknown sets.Set[string]
}

func (d *data) isSecret() bool { return d.object.Kind == "Secret" || d.object.Encrypted }

func (d *data) has(key string) bool {
	_, ok := d.values[key]
	return ok
}

// field returns the path of a key in the object.
func (d *data) field(key string) fieldpath.Path {
	if _, ok := d.stringData[key]; ok {
		return fieldpath.Path{}.Child("stringData").Child(key)
	}
	return fieldpath.Path{}.Child("data").Child(key)
}

// readData returns nil if the object is not in the input. One of its name under --policies stands in for its encrypted values.
func readData(env *render.Environment, ref render.Ref, at yamldoc.Location) (*data, *yamldoc.Problem) {
	o, err := env.Get(ref)
	if err != nil {
		return nil, yamldoc.Problemf(at, "%v", err)
	} else if o == nil {
		return nil, nil
	}
	d := decodeData(o)
	if d == nil {
		return nil, yamldoc.Problemf(at, "%s has a value that is not a string; put it in quotes", ref)
	}
	if len(d.unknown) == 0 {
		return d, nil
	}
	if sample := decodeData(env.Sample(ref)); sample != nil {
		for key := range d.unknown {
			if sample.has(key) && !sample.unknown.Has(key) {
				d.values[key] = sample.values[key]
				d.unknown.Delete(key)
			}
		}
	}
	return d, nil
}

func decodeData(o *manifest.Object) *data {
	var content struct {
		Data       map[string]string `json:"data"`
		StringData map[string]string `json:"stringData"`
	}
	if o == nil || render.Decode(o, &content) != nil {
		return nil
	}
	d := &data{object: o, values: map[string]string{}, stringData: content.StringData, unknown: sets.New[string]()}
	for key, value := range content.Data {
		if decoded, err := base64.StdEncoding.DecodeString(value); o.Kind == "Secret" && err == nil {
			value = string(decoded)
		}
		d.values[key] = value
	}
	maps.Copy(d.values, content.StringData)
	for key, value := range d.values {
		// A generator makes a Secret of a file that is encrypted as a whole.
		if strings.Contains(value, "ENC[AES256_GCM,") {
			d.unknown.Insert(key)
		}
	}
	return d
}
