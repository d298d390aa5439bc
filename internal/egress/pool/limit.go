package pool

import "fmt"

// MaxInNamespace bounds a namespace's gateways, which run in Usher's own namespace and under no budget.
const MaxInNamespace = 20

// ErrTooMany is for a pool beyond MaxInNamespace.
var ErrTooMany = fmt.Errorf("a namespace may have %d pools; delete one, or use another namespace", MaxInNamespace)
