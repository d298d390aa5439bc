package providers

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/credentials"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"

	"github.com/usher-k8s/usher/api/v1alpha1"
	"github.com/usher-k8s/usher/internal/provider"
	"github.com/usher-k8s/usher/internal/provider/ec2"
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

// unseenInstance launches an instance that reads do not show yet, in a group that they do.
func unseenInstance(t *testing.T) (*cloud, subject, provider.Spec, provider.Instance) {
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	s := newSubject(t, c.fixture)
	c.loseReply("AuthorizeSecurityGroupIngress")
	_, _ = s.Create(t.Context(), spec)
	s.catchUp()
	instance := s.create(spec)
	s.wantListed()
	return c, s, spec, instance
}

func TestEC2ClientTokens(t *testing.T) {
	t.Parallel()
	c, s, spec, first := unseenInstance(t)
	if again := newSubject(t, c.fixture).create(spec); again.ID != first.ID {
		t.Errorf("the same create gave %s, then %s", first.ID, again.ID)
	}
	upgraded := spec
	upgraded.AllowedDestinations = []string{"changed.test"}
	if again := s.create(upgraded); again.State != provider.Starting || c.Requests("RunInstances") != 3 || len(c.Machines()) != 1 {
		t.Errorf("a create with other parameters gave %+v, and the machines %+v", again, c.Machines())
	}
	s.remove(spec.Name)
	if again := s.create(spec); again.State != provider.Stopped || len(c.Machines()) != 0 {
		t.Errorf("a create after termination gave %+v, and the machines %+v", again, c.Machines())
	}
}

func TestEC2DeleteOutwaitsLaggingReads(t *testing.T) {
	t.Parallel()
	_, s, spec, _ := unseenInstance(t)
	for range 2 {
		check(t, s.Delete(t.Context(), spec.Name))
	}
	s.remove(spec.Name)
	s.wantNothingLeft()
}

func TestEC2RemakesAGroupThatAdmitsOthers(t *testing.T) {
	t.Parallel()
	c, spec := newCloud(t, v1alpha1.ProviderEC2), newSpec(t)
	s := newSubject(t, c.fixture)
	c.loseReply("AuthorizeSecurityGroupIngress")
	for _, source := range []string{"0.0.0.0/0", "192.0.2.0/24"} {
		spec.AllowedSources = prefixes(source)
		if _, err := s.Create(t.Context(), spec); err == nil {
			t.Fatalf("the create for %s succeeded", source)
		}
		s.catchUp()
	}
	s.create(spec)
	if diff := cmp.Diff([]string{fmt.Sprint("tcp ", spec.Port, " 192.0.2.0/24")}, c.Machines()[0].Firewall.Rules); diff != "" {
		t.Error(diff)
	}
}

func TestEC2CredentialChain(t *testing.T) {
	c, file := newCloud(t, v1alpha1.ProviderEC2), filepath.Join(t.TempDir(), "credentials")
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_CONFIG_FILE", os.DevNull)
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	account := provider.Account{Spec: v1alpha1.ProxyProviderSpec{Endpoint: c.Spec.Endpoint}}
	list := func() error {
		p, err := ec2.Open(t.Context(), account)
		if err == nil {
			_, err = p.List(t.Context())
		}
		return err
	}
	check(t, refusedWith(list(), "set spec.ec2.region"))
	t.Setenv("AWS_REGION", "eu-west-1")
	wantError(t, "an empty chain", list(), provider.ErrCredentials)

	check(t, os.WriteFile(file, []byte("[default]\ncredential_process = echo hunter2\n"), 0o600))
	if err := list(); refusedWith(err, "credential_process failed") != nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v, want the failure of the process without its output", err)
	}
	check(t, os.WriteFile(file, []byte("[default]\naws_access_key_id = first-key\naws_secret_access_key = s\n"), 0o600))
	check(t, list())

	account.Spec = c.Spec
	wantError(t, "an empty Secret beside a chain that works", list(), provider.ErrCredentials)
}

// moto parses the requests independently of the stand-in, and has subnets.
func TestEC2PlacementOnMoto(t *testing.T) {
	t.Parallel()
	account, ctx, spec := startMoto(t), t.Context(), newSpec(t)
	api := sdk.New(sdk.Options{
		Region: account.EC2.Region, BaseEndpoint: &account.Endpoint, Credentials: credentials.NewStaticCredentialsProvider("testing", "s", ""),
	})
	vpc, err := api.CreateVpc(ctx, &sdk.CreateVpcInput{CidrBlock: new("10.7.0.0/16")})
	check(t, err)
	subnet, err := api.CreateSubnet(ctx, &sdk.CreateSubnetInput{VpcId: vpc.Vpc.VpcId, CidrBlock: new("10.7.0.0/24")})
	check(t, err)
	account.EC2.SubnetID = *subnet.Subnet.SubnetId
	_, err = open(t, account, "ours", "testing").Create(ctx, spec)
	check(t, err)

	found, err := api.DescribeInstances(ctx, &sdk.DescribeInstancesInput{})
	check(t, err)
	instance := found.Reservations[0].Instances[0]
	groups, err := api.DescribeSecurityGroups(ctx, &sdk.DescribeSecurityGroupsInput{GroupIds: []string{*instance.NetworkInterfaces[0].Groups[0].GroupId}})
	check(t, err)
	group := groups.SecurityGroups[0]
	rule := group.IpPermissions[0]
	want := []any{account.EC2.SubnetID, *vpc.Vpc.VpcId, types.HttpTokensStateRequired, 1, int32(spec.Port), int32(spec.Port), "127.0.0.0/8"}
	got := []any{*instance.SubnetId, *group.VpcId, instance.MetadataOptions.HttpTokens, len(group.IpPermissions), *rule.FromPort, *rule.ToPort, *rule.IpRanges[0].CidrIp}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
