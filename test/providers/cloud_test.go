package providers

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/egress/provider"
	"github.com/usher-k8s/usher/test/providers/standin"
)

// fail makes every request suffer a fault.
func (c *cloud) fail(fault standin.Fault) {
	c.Set(func(s *standin.Settings) { s.Fault = func(string) standin.Fault { return fault } })
}

// loseReply loses the reply to the first request of an operation.
func (c *cloud) loseReply(lost string) {
	c.Set(func(s *standin.Settings) {
		s.Fault = func(operation string) standin.Fault {
			if operation != lost {
				return standin.Served
			}
			lost = ""
			return standin.ReplyLost
		}
	})
}

// longestDomains fills allowedDestinations with names that hardly compress.
func longestDomains() []string {
	domains := make([]string, 64)
	for i := range domains {
		for j := range 4 {
			domains[i] += fmt.Sprintf(".%x", sha256.Sum256([]byte{byte(i), byte(j)}))[:63]
		}
		domains[i] += ".x"
	}
	return domains
}

var cloudCases = map[string]func(*cloud, subject){
	"the create carries everything": func(c *cloud, s subject) {
		spec := newSpec(s.T)
		spec.Location, spec.Size, spec.AllowedDestinations = "north", "large", longestDomains()
		spec.AllowedSources, spec.ProbeSources = prefixes("192.0.2.0/24", "2001:db8::/32"), prefixes("198.51.100.7/32", "192.0.2.7/32")
		instance := s.create(spec)
		m := c.Machines()[0]
		var rules []string
		for _, source := range []string{"192.0.2.0/24", "198.51.100.7/32", "2001:db8::/32"} {
			rules = append(rules, fmt.Sprint("tcp ", spec.Port, " ", source))
		}
		got := []any{m.Location, m.Size, m.Labels[provider.InstallationLabel], m.Firewall.Labels[provider.InstallationLabel], m.Firewall.Rules}
		if diff := cmp.Diff([]any{"north", "large", "ours", "ours", rules}, got); diff != "" {
			s.Error(diff)
		}
		if !strings.Contains(m.UserData, spec.AllowedDestinations[63]) || strings.Contains(m.UserData, login.Password) {
			s.Errorf("want every domain and no password in:\n%s", m.UserData)
		}
		if strings.Contains(fmt.Sprint(instance), standin.RootPassword) {
			s.Errorf("the root password is in %v", instance)
		}
	},
	"no public proxy without sources": func(_ *cloud, s subject) {
		spec := newSpec(s.T)
		spec.AllowedSources, spec.ProbeSources = nil, prefixes("192.0.2.7/32")
		_, err := s.Create(s.Context(), spec)
		wantError(s.T, "a create", err, provider.ErrBadSpec)
		s.wantNothingLeft()
	},
	"an unknown size": func(_ *cloud, s subject) {
		spec := newSpec(s.T)
		spec.Size = standin.UnknownSize
		_, err := s.Create(s.Context(), spec)
		wantError(s.T, "a create", err, provider.ErrBadSpec)
		s.remove(spec.Name)
		s.wantNothingLeft()
	},
	"another installation has the name": func(c *cloud, s subject) {
		spec := newSpec(s.T)
		theirs := subject{s.T, s.fixture, s.open("theirs")}
		theirs.run(spec)
		if instance, err := s.Create(s.Context(), spec); err == nil {
			s.Errorf("the create gave %+v", instance)
		}
		s.remove(spec.Name)
		theirs.await(spec.Name, provider.Running)
		if c.count() != 2 {
			s.Errorf("%d things exist, want their machine and its firewall", c.count())
		}
	},
	"paging": func(c *cloud, s subject) {
		spec, want := newSpec(s.T), make([]string, 120)
		for i := range want {
			spec.Name = newName()
			want[i] = s.create(spec).Name
		}
		s.catchUp()
		before := c.Requests()
		if s.wantListed(want...); c.Requests()-before != 3 {
			s.Errorf("the list took %d requests, want its 3 pages", c.Requests()-before)
		}
		pages := 0
		c.Set(func(settings *standin.Settings) {
			settings.Fault = func(string) standin.Fault {
				pages++
				return map[int]standin.Fault{2: standin.Throttled}[pages]
			}
		})
		if part, err := s.List(s.Context()); len(part) > 0 || err == nil {
			s.Errorf("with a page refused, got %d instances and %v", len(part), err)
		}
	},
	"throttling": func(c *cloud, s subject) {
		c.fail(standin.Throttled)
		wantFromEveryCall(c, s, provider.ErrThrottled)
	},
	"wrong credentials": func(c *cloud, s subject) {
		c.Set(func(settings *standin.Settings) { settings.Key = "second-key" })
		wantFromEveryCall(c, s, provider.ErrCredentials)
		_, err := drivers[c.Spec.Type](s.Context(), provider.Account{Spec: c.Spec})
		wantError(s.T, "an empty Secret", err, provider.ErrCredentials)
	},
}

// wantFromEveryCall also checks that the SDK does not retry, and that an error is safe to show.
func wantFromEveryCall(c *cloud, s subject, want error) {
	_, createErr := s.Create(s.Context(), newSpec(s.T))
	_, getErr := s.Get(s.Context(), "a")
	_, listErr := s.List(s.Context())
	_, partsErr := s.Parts(s.Context())
	errs := map[string]error{"create": createErr, "get": getErr, "list": listErr, "parts": partsErr, "delete": s.Delete(s.Context(), "a")}
	for call, err := range errs {
		if wantError(s.T, call, err, want); strings.Contains(fmt.Sprint(err), "request-") || strings.Contains(fmt.Sprint(err), "first-key") {
			s.Errorf("%s: a request ID or the key is in %q", call, err)
		}
	}
	if c.Requests() != len(errs) {
		s.Errorf("%d calls made %d requests", len(errs), c.Requests())
	}
}

func TestClouds(t *testing.T) {
	t.Parallel()
	for kind := range drivers {
		for name, test := range cloudCases {
			t.Run(string(kind)+"/"+name, func(t *testing.T) {
				t.Parallel()
				c := newCloud(t, kind)
				test(c, newSubject(t, c.fixture))
			})
		}
	}
}

func TestLostReplies(t *testing.T) {
	t.Parallel()
	for kind, operations := range map[v1alpha1.ProxyProviderType][]string{
		v1alpha1.ProviderHetzner: {"POST /firewalls", "POST /servers"},
		v1alpha1.ProviderEC2:     {"CreateSecurityGroup", "AuthorizeSecurityGroupIngress", "RunInstances"},
	} {
		for _, operation := range operations {
			t.Run(operation, func(t *testing.T) {
				c, spec := newCloud(t, kind), newSpec(t)
				s := newSubject(t, c.fixture)
				c.loseReply(operation)
				if _, err := s.Create(t.Context(), spec); err == nil {
					t.Fatal("the create succeeded with no reply")
				}
				// At once, EC2's reads show nothing of the first try, so this may fail.
				_, _ = s.Create(t.Context(), spec)
				s.catchUp()
				if s.run(spec); c.count() != 2 || len(c.Machines()[0].Firewall.Rules) != 1 {
					t.Errorf("got %+v and %d firewalls", c.Machines(), c.Firewalls())
				}
			})
		}
	}
}

func TestHetznerAdoptsACreateThatLandsLate(t *testing.T) {
	t.Parallel()
	c, spec := newCloud(t, v1alpha1.ProviderHetzner), newSpec(t)
	c.fail(standin.Overtaken)
	if instance := newSubject(t, c.fixture).create(spec); c.count() != 2 || c.Requests("GET /servers") != 2 || c.Requests("GET /firewalls") != 2 {
		t.Errorf("got %+v and %d things; want each name conflict to be looked up and adopted", instance, c.count())
	}
}
