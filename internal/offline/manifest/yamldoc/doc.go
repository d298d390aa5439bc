// Package yamldoc reads YAML and JSON documents as kubectl does, and keeps the place of each value.
package yamldoc
