package manifest

import "context"

// Renderer builds objects from folders whose files are not applied as they are.
type Renderer interface {
	// Recognizes reports whether a file of this name makes its folder one to render.
	Recognizes(fileName string) bool
	// Plan is given all such folders at once, because one may be only a part of another.
	Plan(ctx context.Context, folders []Path) Plan
}

// Plan is what a Renderer found in its folders. Its methods are called concurrently.
type Plan interface {
	// Render returns what one of the folders yields, which is nothing if it is a part of another.
	Render(ctx context.Context, folder Path) *Input
	// Uses reports whether a file goes into a rendering, and so is not to be judged by itself.
	Uses(file Path) bool
	// UnusedReason says why a manifest is skipped that is below one of the folders but not used.
	UnusedReason() string
}

// rendering is a Renderer's part in one Read.
type rendering struct {
	renderer Renderer
	folders  []Path
	plan     Plan
}
