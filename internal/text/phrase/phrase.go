// Package phrase writes amounts and lengths of time as a person would.
package phrase

import (
	"strings"
	"time"
)

// Are follows an amount with its verb: "1 is", or "2 are".
func Are(amount string) string {
	if amount == "1" {
		return "1 is"
	}
	return amount + " are"
}

// Of follows an amount with its unit: "1 hour", or "0.5 hours".
func Of(amount, unit string) string {
	if amount != "1" {
		unit += "s"
	}
	return amount + " " + unit
}

// Duration gives "1h" for "1h0m0s", which a flag takes too.
func Duration(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	return strings.Replace(text, "h0m", "h", 1)
}
