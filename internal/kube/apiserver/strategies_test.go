package apiserver

import "testing"

// The test of discovery shows that a real server serves no other kind than these.
func TestEveryBuiltInKindHasAStrategy(t *testing.T) {
	for name, d := range builtIn() {
		if _, isUnstored := unstoredKinds[name.String()]; isUnstored {
			continue
		}
		if strategies()[name.String()] == nil {
			t.Errorf("%s has no strategy", name)
			continue
		}
		for version, goType := range d.goTypes {
			kind := Kind{GVK: name.WithVersion(version), goType: goType}
			internal, err := kind.read(map[string]any{})
			if err != nil {
				t.Fatalf("%s: %v", kind.GVK, err)
			}
			// A strategy panics on an object of another kind.
			if err := (&request{kind: kind, object: internal}).run(); err != nil {
				t.Errorf("%s: %v", kind.GVK, err)
			}
		}
	}
}

// HasStrategy is for the test of discovery.
func HasStrategy(k Kind) bool { return strategies()[k.GVK.GroupKind().String()] != nil }
