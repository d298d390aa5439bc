package main

import "testing"

// Going on to return at all shows that the pages come back.
func TestUnmapStartupPagesFindsTheBinary(t *testing.T) {
	if covered := unmapStartupPages(); covered < 1<<20 {
		t.Errorf("covered %d bytes, want the code of the whole binary", covered)
	}
}
