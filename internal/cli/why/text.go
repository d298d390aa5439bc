package why

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/usher-k8s/usher/internal/text/terminal"
)

// phrases complete "Waits for". A wait's name follows.
var phrases = map[Cause]string{
	Budget: "budget", ResourceQuota: "ResourceQuota", OlderRequest: "an older request", OlderGang: "an older gang", Capacity: "capacity",
	Request: "ProvisioningRequest", Claim: "a PersistentVolumeClaim", Gate: "the scheduling gate", Kueue: "Kueue", Suspension: "someone to resume it", PodCreation: "its pods to be created",
	Provisioner: "the provisioner of class", Scheduler: "the scheduler", Kubelet: "its containers to start", Usher: "Usher's controller",
	Placement: "a member that has room", Member: "the member",
}

var verdicts = map[State]string{Waiting: "is waiting", NotWaiting: "waits for nothing", Unknown: "may be waiting"}

// holdersShown is how many holders of a resource get a row. The rest share one.
const holdersShown = 10

// WriteText writes a line on the object, and a paragraph for each wait.
func (a *Answer) WriteText(w io.Writer, paint terminal.Painter) error {
	out := bufio.NewWriter(w)
	fmt.Fprintln(out, terminal.Printable(fmt.Sprintf("%s %s/%s %s: %s", a.Kind, a.Namespace, a.Name, verdicts[a.State], a.Summary)))
	for _, wait := range a.Waits {
		heading := "Waits for " + phrases[wait.For]
		if wait.For == Kueue && wait.Name != "" {
			heading += ", in the queue"
		} else if wait.For == OlderRequest && wait.Name != "" {
			heading += ","
		}
		heading = strings.TrimSpace(heading + " " + wait.Name)
		if wait.Pods > 0 && a.Kind != "Pod" {
			heading += " (" + terminal.Count(wait.Pods, "pod") + ")"
		}
		fmt.Fprintf(out, "\n%s\n  %s\n", paint.In(terminal.Yellow, terminal.Printable(heading)), terminal.Printable(wait.Message))
		wait.writeUse(out)
	}
	return out.Flush()
}

func (w *Wait) writeUse(out io.Writer) {
	where := ""
	if w.For == Capacity {
		where = " on the nodes that match"
	}
	for _, l := range w.Limits {
		fmt.Fprintf(out, "  %s of %s %s used%s\n", &l.Used, &l.Limit, terminal.Printable(l.Resource), where)
	}
	if len(w.Holders) == 0 {
		return
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  HOLDER\tHELD\tRESOURCE")
	row := func(holder string, h Holder) {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", terminal.Printable(holder), &h.Held, terminal.Printable(h.Resource))
	}
	for rest := w.Holders; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(h Holder) bool { return h.Resource != rest[0].Resource })
		if end < 0 {
			end = len(rest)
		}
		others := Holder{Resource: rest[0].Resource}
		for i, h := range rest[:end] {
			if i < holdersShown {
				row(h.Kind+" "+h.Namespace+"/"+h.Name, h)
			} else {
				others.Held.Add(h.Held)
			}
		}
		if end > holdersShown {
			row(fmt.Sprintf("and %d more", end-holdersShown), others)
		}
		rest = rest[end:]
	}
	_ = table.Flush() // out keeps the error.
}
