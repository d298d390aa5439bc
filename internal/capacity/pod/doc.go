// Package pod knows which kinds make pods, what pod a template becomes, and how much capacity pods
// ask for. It counts each pod as the scheduler would once the API server had stored it.
package pod
