package main

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// kubectl runs the first name for `kubectl usher`, and the second to complete it.
const (
	pluginProgram    = "kubectl-usher"
	completerProgram = "kubectl_complete-usher"
)

// asInvoked fits the command to the name under which the program was started, args[0].
func asInvoked(root *cobra.Command, args []string) *cobra.Command {
	switch strings.TrimSuffix(strings.ToLower(filepath.Base(args[0])), ".exe") {
	case pluginProgram:
		root.SetArgs(args[1:])
	case completerProgram:
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	default:
		return root
	}
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl usher"}
	// kubectl's own completion script covers a plugin.
	root.CompletionOptions.DisableDefaultCmd = true
	invocation := regexp.MustCompile(`(?m)(^ *|\| )usher `)
	for _, cmd := range root.Commands() {
		cmd.Example = invocation.ReplaceAllString(cmd.Example, "${1}kubectl usher ")
	}
	return root
}
