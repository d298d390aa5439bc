package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	workcontroller "github.com/usher-k8s/usher/controllers/work"
)

// memberFlags are the flags of usher serve for Works and MemberClusters.
type memberFlags struct {
	enabled bool
	options workcontroller.Options
}

func (m *memberFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&m.enabled, "member-clusters", true, "connect to MemberClusters and carry Works to them")
	flags.DurationVar(&m.options.ProbeInterval, "member-probe-interval", 10*time.Second, "time between probes of a member cluster")
	flags.DurationVar(&m.options.ProbeTimeout, "member-probe-timeout", 5*time.Second,
		"how long a probe may take; two failures in a row make a member unreachable")
}

func (m *memberFlags) validate() error {
	if m.options.ProbeInterval <= 0 || m.options.ProbeTimeout <= 0 {
		return errors.New("--member-probe-interval and --member-probe-timeout must be above zero, such as 10s")
	}
	return nil
}

func (m *memberFlags) setup(mgr manager.Manager, f *serveFlags) error {
	if !m.enabled || !f.runs("controllers") {
		return nil
	}
	m.options.Namespace = f.namespace
	return workcontroller.Setup(mgr, m.options)
}
