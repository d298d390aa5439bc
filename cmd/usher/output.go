package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

func bindFormat(cmd *cobra.Command, format *string, names []string) {
	cmd.Flags().StringVarP(format, "output", "o", "text", "format: "+strings.Join(names, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp)))
}

// note writes to standard error, so that the output stays fit for a program.
func note(cmd *cobra.Command, text string) {
	out := cmd.ErrOrStderr()
	fmt.Fprintf(out, "%s: %s\n", terminal.PainterFor(out).In(terminal.Cyan, "note"), terminal.Printable(text))
}

func writeJSON(out io.Writer, document any) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(document)
}
