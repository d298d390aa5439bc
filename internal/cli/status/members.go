package status

import (
	"cmp"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/text/terminal"
)

// Member is a MemberCluster.
type Member struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitempty"`
	Ready  bool              `json:"ready"`
	// Reason and Message are those of Ready, and are empty until it describes the present spec.
	Reason            string `json:"reason,omitempty"`
	Message           string `json:"message,omitempty"`
	KubernetesVersion string `json:"kubernetesVersion,omitempty"`
	// GPUClasses is empty while the member's devices are not counted.
	GPUClasses []v1alpha1.MemberGPUClass `json:"gpuClasses"`
}

func memberOf(c *v1alpha1.MemberCluster) Member {
	m := Member{Name: c.Name, Labels: c.Labels, KubernetesVersion: c.Status.KubernetesVersion, GPUClasses: append([]v1alpha1.MemberGPUClass{}, c.Status.GPUClasses...)}
	if ready := currentReady(c.Status.Conditions, c.Generation); ready != nil {
		m.Ready, m.Reason, m.Message = ready.Status == metav1.ConditionTrue, ready.Reason, ready.Message
	}
	return m
}

// members takes hasClasses to say whether there is anything to count.
func (p *page) members(members []Member, hasClasses bool) {
	if len(members) == 0 {
		return
	}
	rows := [][]string{{"MEMBER", p.paint.In(terminal.Plain, "STATE"), "VERSION", "FREE"}}
	for _, m := range members {
		state, free, problem := p.paint.In(terminal.Green, "Ready"), freeDevices(m.GPUClasses), ""
		if len(m.GPUClasses) == 0 && hasClasses {
			free, problem = "not counted", m.Message
		}
		if !m.Ready {
			state, problem = p.paint.In(terminal.Yellow, terminal.Printable(cmp.Or(m.Reason, statePending))), cmp.Or(m.Message, "waiting for "+usherController)
		}
		rows = append(rows, []string{
			terminal.Printable(m.Name), state, terminal.Printable(cmp.Or(m.KubernetesVersion, "-")), terminal.Printable(free) + p.problem(strings.ReplaceAll(problem, "\n", "; ")),
		})
	}
	p.table(rows)
}

func freeDevices(classes []v1alpha1.MemberGPUClass) string {
	var parts []string
	for _, c := range classes {
		switch {
		case c.MaxFreePerNode < c.Free:
			parts = append(parts, fmt.Sprintf("%d of %d %s, at most %d on one node", c.Free, c.Total, c.Name, c.MaxFreePerNode))
		case c.Total > 0:
			parts = append(parts, fmt.Sprintf("%d of %d %s", c.Free, c.Total, c.Name))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "-")
}
