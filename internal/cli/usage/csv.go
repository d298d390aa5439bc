package usage

import (
	"encoding/csv"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

// WriteCSV writes a row for each line. Programs read its columns, so new ones go at the end.
func (r *Report) WriteCSV(w io.Writer) error {
	rows := [][]string{{"budget", "namespace", "kind", "name", "resource", "class", "shared", "from", "to", "used_hours", "idle_hours", "used_cost", "idle_cost", "currency"}}
	for i := range r.Lines {
		l, cost := &r.Lines[i], []string{"", "", ""}
		if l.Cost != nil {
			cost = []string{l.Cost.Used.String(), l.Cost.Idle.String(), asText(l.Cost.Currency)}
		}
		rows = append(rows, append([]string{
			asText(l.Budget), asText(l.Namespace), asText(l.Kind), asText(l.Name), asText(string(l.Resource)), asText(l.Class),
			strconv.FormatBool(l.Shared), l.From, l.To, l.Used.String(), l.Idle.String(),
		}, cost...))
	}
	return csv.NewWriter(w).WriteAll(rows)
}

// monthName matches one in English, whole or cut short.
const monthName = `(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)`

// convertible matches what a spreadsheet takes for a formula, a truth value, a number, a date or a time.
var convertible = regexp.MustCompile(`(?i)^(?:[^\pL\d]|(?:true|false)$|(?:` + monthName + `\PL*)?\d(?:\PL|` + monthName + `|[etz]|[ap]m?)*$)`)

// asText puts an apostrophe before a name that a spreadsheet would convert. It puts one after each semicolon too, since
// some locales begin a new cell there.
func asText(name string) string {
	name = strings.ReplaceAll(terminal.Printable(name), ";", ";'")
	if convertible.MatchString(name) {
		return "'" + name
	}
	return name
}
