// Package yamldoc reads YAML and JSON documents as kubectl does, and keeps the place of each value.
//
// It exists for line numbers and speed. kubectl's library, sigs.k8s.io/yaml, keeps no positions, and
// follows YAML 1.1. The parser that keeps them follows 1.2, so this package applies 1.1's types and
// merge keys to that parser's tree, and writes JSON straight from it. In BenchmarkToJSON a Deployment
// takes 555 allocations. The library takes 854, and 1,357 with a second parse for the positions,
// which is also twice the CPU time. The tests of package manifest hold the result to kubectl's.
//
// Split cuts a file into Documents, Parse gives a Document's root Node, and a Node gives its fields,
// its JSON and its Location. No Problem quotes a value, and Show gives no line of a Secret.
package yamldoc
