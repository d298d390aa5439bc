// Package rules has Usher's built-in rules, with a file for each governed kind.
package rules
