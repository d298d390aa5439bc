package helm

import (
	"bytes"
	"slices"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
)

// AsksAbout reports whether the chart may look for an API group in .Capabilities.
func (c *Chart) AsksAbout(group string) bool {
	return c.mentions("APIVersions") && c.mentions(group+"/")
}

func (c *Chart) mentions(text string) bool {
	found, known := c.mentioned.Load(text)
	if !known {
		found = slices.ContainsFunc(c.files, func(f *archive.BufferedFile) bool { return bytes.Contains(f.Data, []byte(text)) })
		c.mentioned.Store(text, found)
	}
	return found == true
}
