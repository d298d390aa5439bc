// Package managed marks the objects that Usher makes.
package managed

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Label has the value ByUsher on the objects that Usher makes.
const (
	Label   = "app.kubernetes.io/managed-by"
	ByUsher = "usher"
)

// Labels returns a new map with that label.
func Labels() map[string]string { return map[string]string{Label: ByUsher} }

// Is reports whether an object has the label. Whoever may write the object could have given it that.
func Is(o metav1.Object) bool { return o.GetLabels()[Label] == ByUsher }
