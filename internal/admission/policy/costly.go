package policy

import (
	"errors"
	"runtime"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"
)

// quickCost is a few milliseconds of work, and far more than ordinary rules take.
const quickCost = 10_000

// turns has a place for each core. Without it, many runaway expressions at once would starve every
// other request of time, and each could hold megabytes.
var turns = make(chan struct{}, runtime.GOMAXPROCS(0))

// evalInTurn starts a costly expression again, once it has a core to itself.
func (r *run) evalInTurn(e *expression) (ref.Val, *cel.EvalDetails, error) {
	if !r.hasTurn {
		if !r.takeTurn() {
			return nil, nil, r.ctx.Err()
		}
		defer r.endTurn()
	}
	return r.evalCounted(e.full)
}

// takeTurn is false if the run's time ends first.
func (r *run) takeTurn() bool {
	select {
	case turns <- struct{}{}:
		r.hasTurn = true
	case <-r.ctx.Done():
	}
	return r.hasTurn
}

func (r *run) endTurn() {
	r.hasTurn = false
	<-turns
}

func overCost(err error) bool {
	cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err)
	return ok && cancelled.Cause == interpreter.CostLimitExceeded
}
