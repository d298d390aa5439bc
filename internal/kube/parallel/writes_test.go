package parallel

import (
	"errors"
	"sync/atomic"
	"testing"
)

func TestOnlyWriteAllGoesOnAfterAnError(t *testing.T) {
	refused, items := errors.New("refused"), make([]int, 10*openWrites)
	var calls atomic.Int64
	refuse := func(int) error {
		calls.Add(1)
		return refused
	}
	if err := WriteAll(items, refuse); !errors.Is(err, refused) || calls.Load() != int64(len(items)) {
		t.Errorf("WriteAll made %d of %d calls, and returned %v", calls.Load(), len(items), err)
	}
	calls.Store(0)
	if err := WriteUntilError(items, refuse); !errors.Is(err, refused) || calls.Load() > openWrites {
		t.Errorf("WriteUntilError made %d calls, and returned %v", calls.Load(), err)
	}
}
