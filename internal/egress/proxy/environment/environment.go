// Package environment makes the variables by which a pod finds its proxy, and what to reach without it.
package environment

import (
	"net/url"
	"slices"
	"strings"
)

// Data returns the keys of the Secret that pods take as their environment. Each has its lower-case
// name too, because curl and others ignore HTTP_PROXY.
func Data(proxy *url.URL, noProxy ...[]string) map[string][]byte {
	var direct []string
	for _, entry := range slices.Concat(noProxy...) {
		if !slices.Contains(direct, entry) {
			direct = append(direct, entry)
		}
	}
	data := map[string][]byte{}
	for name, value := range map[string]string{"HTTP_PROXY": proxy.String(), "HTTPS_PROXY": proxy.String(), "NO_PROXY": strings.Join(direct, ",")} {
		data[name], data[strings.ToLower(name)] = []byte(value), []byte(value)
	}
	return data
}
